# The study behind docs/results.md: small models, a short schedule, and runs that several questions share.
# Unless a variant says otherwise: a two-way LSTM encoder, and an LSTM decoder in Luong's order with feeding.
defaults:
  - override /model/decoder: luong
  - override /model/attention: general
  - override /tokenizer: bpe

grid:
  seed: [1, 2, 3]

variants:
  none: model/attention=none
  general: model/attention=general
  dot: model/attention=dot
  concat: model/attention=concat
  bahdanau: model/attention=concat model/decoder=bahdanau
  plain: model/encoder=lstm model/decoder=plain model/attention=none
  reversed: model/encoder=lstm model/decoder=plain model/attention=none model.reverse_source=true
  unfed: model.decoder.input_feeding=false
  undropped: model.dropout=0
  local: model/attention=local
  rnn: model/encoder=birnn model.decoder.cell=rnn
  gru: model/encoder=bigru model.decoder.cell=gru
  # With its own depth and warm-up; the rate below is its own too. On a CPU, so many
  # steps take as long as the 1,362 of `general` on Multi30k.
  transformer: model/encoder=transformer model/decoder=transformer trainer.max_steps=680

model:
  hidden_size: 128
  dropout: 0.1

trainer:
  max_epochs: 3
  val_check_interval: 1.0

optimizer:
  lr: ${only_for:optimizer,adamw,0.003}
