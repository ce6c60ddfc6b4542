# @package _global_
# Cho et al. 2014, "Learning Phrase Representations using RNN Encoder-Decoder for Statistical Machine
# Translation": GRUs and no attention. One fixed vector C enters every step and the maxout output layer.
#
# The paper: 1 layer of 1,000 units, embeddings of 100, 500 maxout units, 15,000 words a side; Adadelta on
# batches of 64.
# Where this departs from it:
#   - model.hidden_size for the units, the embeddings and the maxout layer; the output matrix is not factored.
#   - C is the encoder's last state itself, not tanh(V h) of it.
#   - The reset gate is torch's: it scales U s. The paper's encoder resets s before the product, and its
#     decoder scales C's share too.
#   - It translates sentences. The paper scored phrase pairs for a phrase-based system.
#   - AdamW, subwords, and seq2lab's initial weights and batches.
defaults:
  - override /model/encoder: gru
  - override /model/attention: none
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
