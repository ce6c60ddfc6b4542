# @package _global_
# The attention model with nothing modern added: one-way LSTMs, the last state as the summary, output from
# the decoder's state alone, unscaled scores, plain cross-entropy and no length penalty.
defaults:
  - override /model/encoder: lstm

model:
  modern: false
  dropout: 0.0

loss:
  label_smoothing: 0.0

optimizer:
  weight_decay: 0.0

search:
  length_penalty: 0.0
