# @package _global_
# Shorten a document, to a headline or to a paragraph.
defaults:
  - override /model/attention: general
  - override /model/decoder: luong
  - override /model/output: copy
  - override /tokenizer: bpe
  - override /data: files

task:
  name: summarisation
  source: documents
  metrics: [rouge1, rouge2, rougeL]

data:
  max_source_tokens: 400  # a longer document is cut, in training and afterwards

trainer:
  batch_size: null
  batch_tokens: ${unless:trainer.batch_size,1500}

search:
  beam_size: 4
  min_length: auto
  no_repeat_ngram: 4
  no_repeat_unit: words  # four subwords may be only part of a name
