# @package _global_
# The workload of the speed benchmark: the sizes, order and attention that OpenNMT-py is given there.
defaults:
  - override /data: multi30k
  - override /model/decoder: luong

tokenizer:
  vocab_size: 4000

model:
  hidden_size: 256
  dropout: 0.2

trainer:
  max_epochs: 10
  batch_size: 64
