defaults:
  - bilstm
  - _self_

name: birnn
