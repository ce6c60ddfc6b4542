# @package _global_
# See, Liu and Manning 2017, "Get To The Point": the pointer-generator with coverage. A two-way LSTM encoder,
# additive attention that knows where it has looked, a copy layer, and the coverage term in the loss.
#
# The paper: 256 units in each direction and in the decoder, one table of 50,000 words of size 128, articles
# cut to 400 words, Adagrad on batches of 16, a beam of 4, and summaries of 35 to 120 words.
# Where this departs from it:
#   - Subwords, so no word is unknown and the vocabulary is never extended. Lengths follow the corpus.
#   - The coverage term is there from the first step. The paper adds it for the last 3,000. To do that, train
#     with loss.coverage=0, and then again with init_from.
#   - The gate and the output read tanh(W [s_t ; c_t]), and that is what the next step is fed.
#   - Half of model.hidden_size for each direction; AdamW, and seq2lab's initial weights and batches.
defaults:
  - override /model/attention: coverage
  - override /model/decoder: luong
  - override /task: summarisation

model:
  modern: false
  dropout: 0.0
  embedding_size: 128

loss:
  label_smoothing: 0.0
  coverage: 1.0

optimizer:
  weight_decay: 0.0

trainer:
  gradient_clip_val: 2.0

search:
  no_repeat_ngram: 0  # coverage alone is to prevent repetition
