# @package _global_
# A warm-up, then the peak rate.
scheduler:
  name: constant

optimizer:
  warmup_steps: 100  # but at most a fifth of the run
