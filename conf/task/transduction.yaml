# @package _global_
# Rewrite a short string symbol by symbol: spelling to sound, inflection, transliteration.
defaults:
  - override /tokenizer: symbols
  - override /data: files

task:
  name: transduction
  source: symbols
  metrics: [accuracy, error_rate]

search:
  length_penalty: 0.0  # only the likeliest string can be right
