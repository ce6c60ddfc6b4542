defaults:
  - _self_
  - optimizer: adamw  # before the model, which may bring its own rate and warm-up
  - scheduler: linear
  - model/encoder: bilstm
  - model/attention: concat  # before the decoder, which may choose another
  - model/decoder: bahdanau
  - model/output: softmax
  - tokenizer: unigram
  - callbacks: null
  - logger: wandb
  - data: phrasebook  # also sets the size of the model and the length of training
  - task: translation  # after the groups for which it chooses defaults
  - fine_tuning: null  # init_from chooses it for a pretrained model
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 1  # of the weights, the batches and dropout
resume: null  # a run to continue
init_from: null  # a run or model to fine-tune, or hf:NAME, hf:NAME@REVISION or hf:FOLDER
init_vocabulary: parent  # or new: learnt from this corpus, keeping the weights of the pieces that it shares
plugins: []  # Python files that register your own parts

model:
  # Shorthands, which the encoder, the attention and the decoder follow unless they are told otherwise.
  hidden_size: 256
  attention_size: ${model.hidden_size}  # of concat's hidden layer
  layers: 1
  dropout: 0.2
  modern: true  # false turns off layer norm, residuals, scaling, tying and the deep output
  deep_output: ${model.modern}  # of the bahdanau decoder; maxout for the paper's

  embedding_size: ${model.hidden_size}
  scale_embeddings: ${model.modern}  # by the root of their size
  tie_embeddings: ${model.modern}  # the output weights are the target's embeddings
  share_embeddings: false  # one vocabulary and one table for the source and the target
  reverse_source: false  # read the source from right to left
  context_gate: false  # a recurrent decoder scales the context by a learnt gate
  normaliser: softmax  # turns every attention's scores into weights; sparsemax and entmax15 give exact zeros
  self_attention: multihead  # of a Transformer: a registered subclass of MultiheadAttention
  word_dropout: 0.0  # share of tokens that training reads as zero, on both sides

data:
  source_prefix: null  # what a pretrained model reads before each source; null: its own for the task
  unicode: NFC  # NFD: the model sees Hangul's letters and accents apart; outputs and scores stay NFC
  test: null  # false: no test set

loss:
  label_smoothing: 0.1
  scheduled_sampling: 0.0  # share of inputs that the model draws itself; rises from 0 to this over the run
  consistency: 0.0  # R-Drop's α: each batch passes twice, and the two predictions must agree
  alignment: 0.0  # factor of guided alignment, which reads data.extras.links; try 0.05
  coverage: 0.0  # factor of the term against attending to a position again
  doubly_stochastic: 0.0  # factor of the term that asks that every position be attended to

callbacks: {}  # add one with +callbacks.NAME._target_=package.Class

trainer:  # add any other flag of Lightning's Trainer with +trainer.FLAG=VALUE
  max_epochs: null  # null: suited to the size of the corpus
  max_steps: null  # if given, it replaces max_epochs
  batch_size: ${unless:trainer.batch_tokens,64}  # pairs, on each device
  batch_tokens: null  # in its place: at most so many target tokens, on each device
  accumulate_grad_batches: 1
  both_directions: 0.0  # in this first share of the run, half of the steps go from target to source
  micro_batch_tokens: auto  # a batch with more is computed in parts, with the same gradient; auto: 128 × batch_size or 16 × batch_tokens; null: never
  gradient_clip_val: 1.0  # the gradient's largest norm; null: no clipping
  val_check_interval: null  # steps, or a share of an epoch; null: about once an epoch
  patience: 8  # stop after so many validations without progress; null: never
  log_every_n_steps: 50
  checkpoint_minutes: 2
  accelerator: auto  # CUDA if there is one, else the CPU; mps for Apple's GPU
  devices: 1  # auto: every visible GPU
  num_nodes: 1
  precision: 32-true  # or bf16-mixed, 16-mixed; a CPU needs AVX-512 BF16
  cuda_graphs: false  # replay whole steps on an NVIDIA GPU

search:
  beam_size: 5
  length_penalty: 1.0  # score = log-probability / length to this power
  split_sentences: auto  # translate a line's sentences one at a time; auto: if trained on single ones
  min_length: 0  # tokens; auto: the length that three in four training targets reach
  max_length: null  # tokens; null: room for every training and validation target, and more for a long source
  no_repeat_ngram: 0  # no run of so many tokens comes twice; 0: any may
  no_repeat_unit: tokens  # or words, to count those in their place

validation:
  select_by: null  # what chooses the best model: one of task.metrics, or loss; null: the first metric
  budget: 0.1  # about this share of the time; a larger set is sampled until the end. null: always all of it
  samples: 8  # rows in the table of translations
  maps: 3  # sentences whose attention is drawn
  snapshots: 5  # validations whose weights are kept
  bleu_tokenizer: null  # null: that of the target language; none for tokenised text
  check_metrics: true  # refuse a metric that gives the references themselves 0
  whole_lines: false  # true: validation and the test never split a line into sentences

hydra:
  run:
    dir: runs/${run_name:}
  sweep:
    dir: runs/${run_name:}
  output_subdir: null
  job:
    chdir: false
  help:
    app_name: seq2lab train
    template: |
      Train a model. Settings are Hydra overrides, and -m runs every combination of a,b,c.

      examples:
        seq2lab train model/attention=general trainer.max_epochs=2
        seq2lab train data=files data.train=corpus.tsv data.source_lang=en data.target_lang=fr
        seq2lab train task=captioning
        seq2lab train -m model/attention=none,dot,general,concat
        seq2lab train sweep=bottleneck hydra/launcher=joblib
        seq2lab train resume=runs/my-run

      groups (group=option):
      $APP_CONFIG_GROUPS
      settings (section.key=value):
      $CONFIG
