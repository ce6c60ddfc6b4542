# @package _global_
# Rewrite a short string symbol by symbol: spelling to sound, inflection, transliteration.
defaults:
  - override /model/attention: general
  - override /model/decoder: luong
  - override /tokenizer: symbols
  - override /data: files

task:
  name: transduction
  source: symbols
  metrics: [accuracy, error_rate]

model:
  hidden_size: 128
  layers: 2
  dropout: 0.2

optimizer:
  lr: ${only_for:optimizer,adamw,0.003}
  decay_share: ${only_for:scheduler,linear,0.8}

trainer:
  max_epochs: 40

search:
  length_penalty: 0.0  # only the likeliest string can be right
