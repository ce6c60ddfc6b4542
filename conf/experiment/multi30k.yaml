# @package _global_
# A good Multi30k model in little time. docs/results.md has its scores.
defaults:
  - override /model/attention: general
  - override /model/decoder: luong
  - override /tokenizer: bpe
  - override /data: multi30k

model:
  hidden_size: 192  # in the same time, more epochs gain more than a wider model does
  attention_size: 128  # if the attention has a hidden layer

optimizer:
  weight_decay: ${only_for:optimizer,adamw,0.3}

search:
  length_penalty: 0.7  # at 1, the English is longer than the references

trainer:
  max_epochs: 10
