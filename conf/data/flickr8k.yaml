# @package _global_
# 8,000 photos with five captions each (Hodosh, Young and Hockenmaier 2013). See docs/tasks.md.
data:
  name: flickr8k
  root: null  # the folder into which the public release is unpacked
  split_seed: 0
  drop_overlap: true  # a photo that is also held out, under another name, is not trained on
