# @package _global_
# The CMU Pronouncing Dictionary: English words and their phonemes. See docs/tasks.md.
# The split has 108,926, 5,447 and 12,855 rows. No test word is in training; 698 validation words are, with
# another pronunciation.
data:
  name: cmudict
  root: null  # CNTK's folder of the usual split, or one with train.tsv, valid.tsv and test.tsv
  split_seed: 0
  drop_overlap: false  # the published split stays as it is
  extras: {}  # NAME: a file with a line for each training row, or a column; loss terms read it
