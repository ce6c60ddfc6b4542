# @package _global_
# A warm-up, then a fall with the inverse square root of the step.
scheduler:
  name: inverse_sqrt

optimizer:
  warmup_steps: 100  # but at most a fifth of the run
