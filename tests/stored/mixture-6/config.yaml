seed: 1
resume: null
init_from: null
init_vocabulary: parent
plugins: []
model:
  hidden_size: 8
  attention_size: 8
  layers: 1
  dropout: 0.2
  modern: true
  deep_output: true
  embedding_size: 8
  scale_embeddings: true
  tie_embeddings: true
  share_embeddings: false
  reverse_source: false
  context_gate: false
  normaliser: softmax
  self_attention: multihead
  word_dropout: 0.0
  encoder:
    name: bilstm
    hidden_size: 8
    layers: 1
    dropout: 0.2
    summary: last
    residual: true
    layer_norm: true
  attention:
    name: concat
    hidden_size: 8
  decoder:
    name: bahdanau
    cell: lstm
    hidden_size: 8
    layers: 1
    dropout: 0.2
    layer_norm: true
    deep_output: true
  output:
    name: softmax
data:
  name: mixture
  source_lang: en
  target_lang: fr
  max_source_tokens: null
  source_prefix: null
  unicode: NFC
  test: null
  split_seed: 0
  max_length: auto
  max_ratio: 8.0
  drop_markup: true
  drop_overlap: true
  overlap_by: both_sides
  group_references: auto
  autoencode: false
  extras: {}
  corpora:
    counting:
      train: counting.tsv
      tags: counting
      held_out_size: 3
    synonyms:
      train: synonyms.tsv
      tags: synonyms
      held_out_size: 3
  for_each: null
  temperature: 2.0
  root: .
loss:
  label_smoothing: 0.1
  scheduled_sampling: 0.0
  consistency: 0.0
  alignment: 0.0
  coverage: 0.0
  doubly_stochastic: 0.0
callbacks: {}
trainer:
  max_epochs: null
  max_steps: 50
  batch_size: 8
  batch_tokens: null
  accumulate_grad_batches: 1
  both_directions: 0.0
  micro_batch_tokens: auto
  gradient_clip_val: 1.0
  val_check_interval: 20
  patience: 8
  log_every_n_steps: 50
  checkpoint_minutes: 2
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  cuda_graphs: false
search:
  beam_size: 2
  length_penalty: 1.0
  split_sentences: auto
  min_length: 0
  max_length: null
  no_repeat_ngram: 0
  no_repeat_unit: tokens
validation:
  select_by: null
  budget: 0.1
  samples: 8
  maps: 0
  snapshots: 1
  bleu_tokenizer: null
  check_metrics: true
  whole_lines: false
optimizer:
  name: adamw
  lr: 0.03
  embedding_lr_factor: 3.0
  betas:
  - 0.9
  - 0.995
  weight_decay: 0.1
  warmup_steps: 100
  decay_share: 0.5
scheduler:
  name: linear
tokenizer:
  name: word
  vocab_size: null
  shared: false
  sampling: 0.0
  bytes: true
logger:
  name: csv
task:
  name: translation
  source: sentences
  metrics:
  - chrf
