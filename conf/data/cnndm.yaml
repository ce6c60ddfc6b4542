# @package _global_
# CNN/Daily Mail: news articles and their highlights (Hermann et al. 2015). See docs/tasks.md.
data:
  name: cnndm
  root: null  # a folder with train.jsonl, valid.jsonl and test.jsonl
  split_seed: 0
  drop_overlap: false  # the published split stays as it is
  extras: {}  # NAME: a file with a line for each training row, or a column; loss terms read it
