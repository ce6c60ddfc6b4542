# @package _global_
# Which score function is best?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model/attention: none,dot,general,concat
