# @package _global_
# Your own corpus. Each path is a table file, the prefix of PREFIX.LANG, or a pattern for shards of either.
data:
  name: files
  source_lang: null  # a code such as de or zh-TW, or any label
  target_lang: null
  train: null  # one path, or a list
  valid: null  # null: held out from the training data
  test: null  # each of a list gets its own score; false: no test set
  train_source: null  # in place of train: two aligned files of any names
  train_target: null
  valid_source: null
  valid_target: null
  test_source: null
  test_target: null
  columns: null  # a table's source and target columns, by name or number; more are further references
  lists: null  # a list in a target's cell: join, or alternatives. null: as the table shows
  features_column: null  # for transduction: a column of tags, such as N;ACC;PL
  images: null  # for captioning: the folder of the pictures; null: that of the table
  encoding: null  # null: UTF-8, or what an XML file declares
  break_codes: true  # in a translation memory, a code for a line break reads as a space
  held_out_size: null  # null: suited to the size of the corpus
  hold_out_lemmas: true  # with features_column: a drawn set shares no lemma with training
  split_seed: 0  # of the splits and the tokenizers
  autoencode: false  # true: each source is its own target
  reuse_column: false  # true: one column or file may be both sides, even where there is another
  max_length: auto  # words; a longer training pair is dropped. auto: 100, unless that drops too much
  max_ratio: auto  # so is one whose sides differ in length by more than this. auto: 6, likewise
  drop_markup: true  # drop lines such as <talkid>1</talkid>
  drop_overlap: true  # false: train on pairs that overlap with a given set, and only count them
  overlap_by: both_sides  # or source
  group_references: auto  # held-out rows with one source are one example, except in a given set of sentences
  extras: {}  # NAME: a file with a line for each training row, or a column; loss terms read it
