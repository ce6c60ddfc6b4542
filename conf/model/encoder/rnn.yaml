defaults:
  - bilstm
  - _self_

name: rnn
