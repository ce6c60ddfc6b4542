# @package _global_
# A warm-up, then torch's ReduceLROnPlateau, which steps after each validation.
scheduler:
  name: plateau
  factor: 0.5
  patience: 1  # validations without progress that are tolerated
  monitor: null  # such as val/loss; null: the score that chooses the best model
  mode: null  # max or min; null: as suits that score

optimizer:
  warmup_steps: 100  # but at most a fifth of the run
