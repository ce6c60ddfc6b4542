# Every attention with three seeds. In the checkout: wandb sweep sweeps/wandb/grid.yaml
name: attention
project: seq2lab
program: train.py
method: grid
metric:
  name: valid/bleu
  goal: maximize
parameters:
  model/attention:
    values: [none, dot, general, concat]
  seed:
    values: [1, 2, 3]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  # Overrides for every run go here, a line each, such as data=multi30k.
  # With your own corpus, add logger.mode=online to send its sentences and paths as well as the scores.
  - ${args_no_hyphens}
