# @package _global_
# A warm-up, the peak rate, and a linear fall to zero.
scheduler:
  name: linear

optimizer:
  warmup_steps: 100  # but at most a fifth of the run
  decay_share: 0.5  # the last part of the run, over which the rate falls
