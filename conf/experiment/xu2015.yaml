# @package _global_
# Xu et al. 2015, "Show, Attend and Tell", with soft attention: an LSTM that attends to the cells of a picture
# before each step, a gate on the context, and a term of the loss that asks that every cell be looked at.
# It trains on the shapes. For photos, add model/encoder=pretrained and a corpus.
#
# The paper: 14 x 14 cells of a frozen VGG, 10,000 words, dropout, RMSProp or Adam.
# Where this departs from it:
#   - The encoder is whichever model/encoder names, and its features pass a linear layer and a layer norm.
#   - One linear layer makes the first state from the mean of the cells, and the LSTM's cell starts at zero.
#   - The output layer squashes its sum of the state, the context and the last word with tanh.
#   - model.hidden_size for all sizes; AdamW, subwords, and seq2lab's initial weights, batches and search.
defaults:
  - override /model/attention: concat
  - override /model/decoder: bahdanau
  - override /task: captioning

model:
  modern: false
  deep_output: true
  context_gate: true

loss:
  label_smoothing: 0.0
  doubly_stochastic: 1.0
