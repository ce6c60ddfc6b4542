# @package _global_
# A good Multi30k model in little time. docs/speed.md has its scores.
defaults:
  - override /model/decoder: luong
  - override /tokenizer: bpe
  - override /data: multi30k

model:
  embedding_size: 192  # the output layer, which is the largest cost, has this width too
  attention_size: 128

search:
  length_penalty: 0.7  # at 1, the English is longer than the references
