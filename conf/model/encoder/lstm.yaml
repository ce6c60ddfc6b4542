defaults:
  - bilstm
  - _self_

name: lstm
