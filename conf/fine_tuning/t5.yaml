# @package _global_
# T5, mT5 and ByT5 have larger weights than the others, and need larger steps.
defaults:
  - pretrained

optimizer:
  lr: 2.0e-4
