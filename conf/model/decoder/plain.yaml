# @package _global_
defaults:
  - override /model/attention: none

model:
  decoder:
    name: plain
    cell: lstm  # or gru, rnn
    hidden_size: ${model.hidden_size}
    layers: ${model.layers}
    dropout: ${model.dropout}
    layer_norm: ${model.modern}
