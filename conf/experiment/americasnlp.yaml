# @package _global_
# Spanish into indigenous languages of the Americas with one model: AmericasNLP 2021 (Mager et al. 2021).
# data.root has a folder LANG for each, with train, dev and test as .es and .LANG. docs/results.md has the score.
defaults:
  - override /model/attention: general
  - override /model/decoder: luong
  - override /model/output: copy  # the references keep many Spanish names and loanwords
  - override /tokenizer: bpe
  - override /data: mixture

task:
  metrics: [chrfpp, bleu]

data:
  source_lang: es
  temperature: 3
  for_each:
    train: '{name}/train'
    valid: '{name}/dev'
    test: '{name}/test'
    target_lang: '{name}'
    tags: ['{name}']

model:
  hidden_size: 384  # a small model does better with one language than with three
  dropout: 0.3

tokenizer:
  vocab_size: 2400

optimizer:
  lr: ${only_for:optimizer,adamw,0.002}

trainer:
  max_epochs: 20
  val_check_interval: 2500
  precision: bf16-mixed  # a CPU without bfloat16 uses float32

search:
  length_penalty: 2.0  # the held-out sentences are nearly twice as long as those of training
  no_repeat_ngram: 3

validation:
  budget: null  # a sample of the sets would choose a lucky early model
