# @package _global_
# Image captions (Elliott et al. 2016 and 2017), tested on the 2016 set. Any pair of en, de and fr.
data:
  name: multi30k
  source_lang: de
  target_lang: en
  root: null  # a local copy; null: download it
  split_seed: 0
  autoencode: false  # true: each source is its own target
  drop_overlap: false  # the published split stays as it is
  extras: {}  # NAME: a file with a line for each training row; loss terms read it

trainer:
  max_epochs: 6
