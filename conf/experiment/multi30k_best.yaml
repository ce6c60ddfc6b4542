# @package _global_
# The highest Multi30k validation score that we found from English, in under two hours of one core.
# docs/results.md has the command and the score.
defaults:
  - multi30k
  - _self_
  - override /model/attention: coverage

data:
  source_lang: en
  target_lang: de

model:
  hidden_size: 256
  dropout: 0.3
  word_dropout: 0.1
  encoder:
    layers: 2

loss:
  consistency: 1.5

optimizer:
  weight_decay: ${only_for:optimizer,adamw,0.12}  # it has five times as many steps to act in
  decay_share: ${only_for:scheduler,linear,0.8}

search:
  beam_size: 10
  length_penalty: 1.3  # at 1, the German is shorter than the references

trainer:
  max_epochs: 45
  val_check_interval: 2270  # five epochs
  precision: bf16-mixed  # a CPU without bfloat16 uses float32
