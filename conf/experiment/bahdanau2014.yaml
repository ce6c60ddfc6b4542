# @package _global_
# Bahdanau, Cho and Bengio 2014, "Neural Machine Translation by Jointly Learning to Align and Translate"
# (RNNsearch): a two-way GRU encoder, additive attention before each step, and a maxout output layer.
# experiment=cho2014 is its baseline without attention.
#
# The paper: 1,000 units in each direction, in the decoder and in the attention, embeddings of 620, 500 maxout
# units, 30,000 words a side; Adadelta on batches of 80.
# Where this departs from it:
#   - model.hidden_size for all these sizes, and half of it for each direction.
#   - The decoder starts from the last state of both directions, not of the backward one alone.
#   - The reset gate is torch's: it scales U s, where the paper resets s before the product.
#   - The output layer reads s_t. The paper's appendix has s_{t-1} there.
#   - AdamW, subwords, and seq2lab's initial weights, batches and search.
defaults:
  - override /model/encoder: bigru
  - override /model/attention: concat
  - override /model/decoder: bahdanau

model:
  modern: false
  dropout: 0.0
  deep_output: maxout
  decoder:
    cell: gru

loss:
  label_smoothing: 0.0

optimizer:
  weight_decay: 0.0
