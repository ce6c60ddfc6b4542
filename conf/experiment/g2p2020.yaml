# @package _global_
# Spelling to sound in 15 languages with one model: SIGMORPHON 2020, task 1 (Gorman et al. 2020).
# data.root is a folder with LANG_train.tsv, LANG_dev.tsv and LANG_test.tsv. docs/results.md has the score.
defaults:
  - override /data: mixture
  - override /task: transduction

data:
  unicode: NFD  # a Korean syllable is then its two or three letters
  drop_overlap: false  # the published split stays as it is
  for_each:
    train: '{name}_train.tsv'
    valid: '{name}_dev.tsv'
    test: '{name}_test.tsv'
    columns: [1, 2]
    tags: ['{name}']

model:
  hidden_size: 192
  embedding_size: 128
  layers: 1
  dropout: 0.3
  encoder:
    layers: 3

optimizer:
  lr: ${only_for:optimizer,adamw,0.003}
  weight_decay: ${only_for:optimizer,adamw,0.2}

tokenizer:
  bytes: false

trainer:
  batch_size: ${unless:trainer.batch_tokens,128}
  max_epochs: 40
  val_check_interval: 2110  # five epochs
  precision: bf16-mixed  # a CPU without bfloat16 uses float32

validation:
  budget: null  # a sample of the sets would choose a lucky early model
