# @package _global_
# Several corpora for one model. See docs/mixtures.md.
data:
  name: mixture
  corpora: {}  # NAME: the keys of data=files, and tags, weight (1) and synthetic (false); valid may be false
  for_each: null  # such keys with {name} in them: a corpus for each name under which its train is found
  temperature: 1.0  # a corpus is drawn in proportion to weight × size^(1/temperature)
  root: null  # the folder in which the corpora's relative paths start; null: the current one
  # The others hold for each corpus that does not set them itself.
  source_lang: null
  target_lang: null
  split_seed: 0
  max_length: auto
  max_ratio: auto
  drop_markup: true
  drop_overlap: true
  group_references: auto
