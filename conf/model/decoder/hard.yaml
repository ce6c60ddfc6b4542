# @package _global_
defaults:
  - override /model/attention: general

model:
  decoder:
    name: hard
    monotonic: true  # each token is written from a position no earlier than the last one's
    cell: lstm  # or gru, rnn
    hidden_size: ${model.hidden_size}
    layers: ${model.layers}
    dropout: ${model.dropout}
