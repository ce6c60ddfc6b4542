# @package _global_
# The defaults for fine-tuning a pretrained model. init_from chooses them, and an experiment overrides them.
model:
  dropout: null  # null: the model's own
  normaliser: null

optimizer:
  lr: 5.0e-5
  embedding_lr_factor: 1.0

loss:
  label_smoothing: 0.0

trainer:
  max_epochs: null  # null: about 30,000 pairs, but at least one epoch
  batch_size: ${unless:trainer.batch_tokens,16}
  batch_tokens: null

search:
  no_repeat_unit: tokens  # as transformers' generate() counts
