# @package _global_
# Rewrite a short string symbol by symbol: spelling to sound, inflection, transliteration.
defaults:
  - override /tokenizer: symbols
  - override /data: files

task:
  name: transduction
  source: symbols
  metrics: [accuracy, error_rate]

model:
  hidden_size: 128
  dropout: 0.3

trainer:
  max_epochs: 40

search:
  length_penalty: 0.0  # only the likeliest string can be right
