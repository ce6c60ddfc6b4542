# @package _global_
# Synthetic scenes of coloured shapes, with their captions. Needs no network.
data:
  name: shapes
  split_seed: 0
  train_size: 8000
  held_out_size: 500

model:
  hidden_size: 96
  dropout: 0.0

trainer:
  max_epochs: 6
