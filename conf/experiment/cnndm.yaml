# @package _global_
# Summaries of news articles. docs/results.md has the scores.
defaults:
  - override /model/attention: coverage
  - override /data: cnndm
  - override /task: summarisation

data:
  max_source_tokens: 200

tokenizer:
  vocab_size: 4000

model:
  hidden_size: 128
  attention_size: 64
  dropout: 0.1

loss:
  label_smoothing: 0.0
  coverage: 0.5

optimizer:
  lr: ${only_for:optimizer,adamw,0.003}

trainer:
  batch_tokens: ${unless:trainer.batch_size,1200}
  max_epochs: 2

search:
  min_length: 90
