# @package _global_
# Captions of photos, from the frozen features of DINOv2-small. docs/captioning.md has the scores.
defaults:
  - override /model/encoder: pretrained
  - override /model/attention: general
  - override /model/decoder: luong
  - override /data: flickr8k
  - override /task: captioning

tokenizer:
  vocab_size: 2000

model:
  hidden_size: 192
  dropout: 0.3

trainer:
  max_epochs: 6
