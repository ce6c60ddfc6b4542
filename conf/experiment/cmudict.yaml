# @package _global_
# English spelling to sound. docs/transduction.md has the score.
defaults:
  - override /model/attention: general
  - override /model/decoder: luong
  - override /data: cmudict
  - override /task: transduction

model:
  hidden_size: 256
  embedding_size: 128
  dropout: 0.15
  encoder:
    layers: 3

optimizer:
  decay_share: ${only_for:scheduler,linear,0.8}

trainer:
  batch_size: ${unless:trainer.batch_tokens,128}
  max_epochs: 24
  val_check_interval: 3404  # four epochs
