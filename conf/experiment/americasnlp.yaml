# @package _global_
# Spanish into indigenous languages of the Americas with one model: AmericasNLP 2021 (Mager et al. 2021).
# data.root has a folder LANG for each, with train, dev and test as .es and .LANG. docs/results.md has the score.
defaults:
  - override /model/attention: general
  - override /model/decoder: luong
  - override /tokenizer: bpe
  - override /data: mixture

task:
  metrics: [chrfpp, bleu]

data:
  source_lang: es
  for_each:
    train: '{name}/train'
    valid: '{name}/dev'
    test: '{name}/test'
    target_lang: '{name}'
    tags: ['{name}']

model:
  hidden_size: 128
