seed: 1
resume: null
init_from: null
model:
  hidden_size: 4
  attention_size: 4
  layers: 1
  dropout: 0.2
  modern: true
  deep_output: true
  embedding_size: 4
  scale_embeddings: true
  tie_embeddings: true
  reverse_source: false
  word_dropout: 0.0
  encoder:
    name: bilstm
    hidden_size: 4
    layers: 1
    dropout: 0.2
    summary: last
    residual: true
    layer_norm: true
  attention:
    name: concat
    hidden_size: 4
  decoder:
    name: bahdanau
    cell: lstm
    hidden_size: 4
    layers: 1
    dropout: 0.2
    layer_norm: true
    deep_output: true
loss:
  label_smoothing: 0.1
  scheduled_sampling: 0.0
optimizer:
  lr: 0.002
  embedding_lr_factor: 3.0
  betas:
  - 0.9
  - 0.995
  weight_decay: 0.1
  warmup_steps: 100
  decay_share: 0.5
trainer:
  max_epochs: null
  max_steps: 4
  batch_size: 8
  accumulate_grad_batches: 1
  gradient_clip_val: 1.0
  val_check_interval: null
  patience: 8
  log_every_n_steps: 50
  checkpoint_minutes: 2
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: 32-true
search:
  beam_size: 2
  length_penalty: 1.0
validation:
  samples: 8
  maps: 0
  snapshots: 0
  bleu_tokenizer: null
tokenizer:
  name: word
  vocab_size: null
  shared: false
  sampling: 0.0
logger:
  name: csv
data:
  name: files
  source_lang: en
  target_lang: fr
  split_seed: 0
  max_length: 100
  max_ratio: 6.0
  autoencode: false
  train: synonyms.tsv
  valid: null
  test: null
  columns: null
  encoding: utf-8
  held_out_size: 4
