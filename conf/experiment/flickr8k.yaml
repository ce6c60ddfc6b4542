# @package _global_
# Captions of photos, from the frozen features of DINOv2-small. docs/results.md has the scores.
defaults:
  - override /model/encoder: pretrained
  - override /model/attention: general
  - override /model/decoder: luong
  - override /data: flickr8k
  - override /task: captioning

tokenizer:
  vocab_size: 2000

model:
  hidden_size: 256
  dropout: 0.25
  encoder:
    backbone: facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056
    dropout: 0.1  # of the backbone's features
    add_whole: true

optimizer:
  lr: ${only_for:optimizer,adamw,0.003}
  weight_decay: ${only_for:optimizer,adamw,0.2}
  decay_share: ${only_for:scheduler,linear,0.8}

trainer:
  max_epochs: 10
  val_check_interval: 938  # two epochs

search:
  beam_size: 10
  length_penalty: 0.8
  no_repeat_ngram: 3
