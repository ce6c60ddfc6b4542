defaults:
  - bilstm
  - _self_

name: bigru
