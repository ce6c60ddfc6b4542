# @package _global_
model:
  share_embeddings: true
  output:
    name: copy
