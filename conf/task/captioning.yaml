# @package _global_
# Describe a picture. For photos, choose model/encoder=pretrained.
defaults:
  - override /model/encoder: cnn
  - override /tokenizer: bpe
  - override /data: shapes

task:
  name: captioning
  source: pictures
  metrics: [bleu, cider]

search:
  beam_size: 3

validation:
  bleu_tokenizer: caption  # lower-cased words without punctuation, as papers score captions
