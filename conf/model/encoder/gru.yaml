defaults:
  - bilstm
  - _self_

name: gru
