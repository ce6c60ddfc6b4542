# @package _global_
# The CMU Pronouncing Dictionary: English words and their phonemes. See docs/transduction.md.
data:
  name: cmudict
  root: null  # CNTK's folder of the usual split, or one with train.tsv, valid.tsv and test.tsv
  split_seed: 0
  drop_overlap: false  # the published split stays as it is
