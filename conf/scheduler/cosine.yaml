# @package _global_
# A warm-up, then half a cosine down to zero.
scheduler:
  name: cosine

optimizer:
  warmup_steps: 100  # but at most a fifth of the run
