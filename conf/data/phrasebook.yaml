# @package _global_
# Synthetic English and French from a small grammar. Needs no network.
defaults:
  - override /tokenizer: bpe  # keeps the grammar's few words whole, which unigram does not

data:
  name: phrasebook
  source_lang: en
  target_lang: fr
  split_seed: 0
  autoencode: false  # true: each source is its own target
  drop_overlap: true
  train_size: 40000
  held_out_size: 500
  extras: {}  # NAME: a file with a line for each training row, or grammar for the known links, which loss.alignment takes by default

model:
  hidden_size: 128
  dropout: 0.1

trainer:
  max_epochs: 2
