# @package _global_
# A Transformer that is a fair rival to the recurrent models on Multi30k. docs/results.md has its score.
defaults:
  - override /model/encoder: transformer
  - override /model/decoder: transformer
  - override /tokenizer: bpe
  - override /data: multi30k

model:
  hidden_size: 160
  dropout: 0.2
  word_dropout: 0.1
  encoder:
    layers: 4

optimizer:
  lr: ${only_for:optimizer,adamw,0.004}
  weight_decay: ${only_for:optimizer,adamw,0.12}
  decay_share: ${only_for:scheduler,linear,0.8}

trainer:
  batch_size: ${unless:trainer.batch_tokens,128}
  max_epochs: 48
  val_check_interval: 1362  # six epochs
  precision: bf16-mixed  # a CPU without bfloat16 uses float32
