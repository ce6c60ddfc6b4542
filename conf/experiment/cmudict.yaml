# @package _global_
# English spelling to sound. docs/results.md has the score.
defaults:
  - override /data: cmudict
  - override /task: transduction

model:
  hidden_size: 256
  embedding_size: 128
  layers: 1
  dropout: 0.15
  encoder:
    layers: 3

optimizer:
  lr: null  # the optimizer's own default

trainer:
  batch_size: ${unless:trainer.batch_tokens,128}
  max_epochs: 24
  val_check_interval: 3404  # four epochs
