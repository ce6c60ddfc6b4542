seed: 1
resume: null
init_from: null
plugins: []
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
  share_embeddings: false
  reverse_source: false
  context_gate: false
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
    name: general
    scaled: true
  decoder:
    name: luong
    cell: lstm
    hidden_size: 4
    layers: 1
    dropout: 0.2
    layer_norm: true
    input_feeding: true
  output:
    name: softmax
loss:
  label_smoothing: 0.1
  scheduled_sampling: 0.0
  consistency: 0.0
  coverage: 0.0
  doubly_stochastic: 0.0
callbacks: {}
trainer:
  max_epochs: 40
  max_steps: 30
  batch_size: 8
  batch_tokens: null
  accumulate_grad_batches: 1
  both_directions: 0.0
  micro_batch_tokens: auto
  gradient_clip_val: 1.0
  val_check_interval: 10
  patience: 8
  log_every_n_steps: 50
  checkpoint_minutes: 2
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: 32-true
  cuda_graphs: false
search:
  beam_size: 2
  length_penalty: 0.0
  split_sentences: auto
  min_length: 0
  no_repeat_ngram: 0
validation:
  select_by: null
  budget: 0.1
  samples: 8
  maps: 0
  snapshots: 0
  bleu_tokenizer: null
  check_metrics: true
  whole_lines: false
optimizer:
  name: adamw
  lr: 0.05
  embedding_lr_factor: 3.0
  betas:
  - 0.9
  - 0.995
  weight_decay: 0.1
  warmup_steps: 100
  decay_share: 0.8
scheduler:
  name: linear
tokenizer:
  name: symbols
  vocab_size: null
  shared: false
  sampling: 0.0
logger:
  name: csv
data:
  name: files
  source_lang: ''
  target_lang: ''
  max_source_tokens: null
  split_seed: 0
  max_length: auto
  max_ratio: auto
  drop_markup: true
  drop_overlap: true
  overlap_by: both_sides
  group_references: true
  autoencode: false
  train: corpora/inflections.tsv
  valid: null
  test: null
  train_source: null
  train_target: null
  valid_source: null
  valid_target: null
  test_source: null
  test_target: null
  columns: null
  features_column: 3
  images: null
  encoding: null
  break_codes: true
  held_out_size: 3
  reuse_column: false
task:
  name: transduction
  source: symbols
  metrics:
  - accuracy
  - error_rate
