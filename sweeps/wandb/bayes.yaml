# Bayesian tuning on validation BLEU. In the checkout: wandb sweep sweeps/wandb/bayes.yaml
name: tuning
project: seq2lab
program: train.py
method: bayes
run_cap: 30
metric:
  name: valid/bleu  # of the model that the run keeps, on the whole validation set
  goal: maximize
parameters:
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.0003
    max: 0.01
  model.dropout:
    distribution: uniform
    min: 0.0
    max: 0.5
  loss.label_smoothing:
    distribution: uniform
    min: 0.0
    max: 0.2
command:
  - ${env}
  - ${interpreter}
  - ${program}
  # Overrides for every run go here, a line each, such as data=multi30k.
  # With your own corpus, add logger.mode=online to send its sentences and paths as well as the scores.
  - ${args_no_hyphens}
