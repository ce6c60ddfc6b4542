# @package _global_
# Wu and Cotterell 2019, "Exact Hard Monotonic Attention for Character-Level Transduction": the model of order 0.
# Each symbol is written from one source position, no earlier than the last one's. docs/results.md has the score.
#
# Where this departs from the paper:
#   - The encoder reads the tags before the letters, and each step sees its summary. In the paper each step
#     sees the tags' own embeddings.
#   - It is small: 128 units in one layer, with seq2lab's additions, AdamW, label smoothing and a beam.
defaults:
  - override /model/decoder: hard
  - override /task: transduction

model:
  layers: 1
  dropout: 0.4

tokenizer:
  bytes: false  # each entry of the vocabulary is scored at every source position

trainer:
  batch_size: ${unless:trainer.batch_tokens,20}
  max_epochs: 60
  val_check_interval: 500

validation:
  budget: null  # a sample of the set would choose a lucky early model
