# @package _global_
defaults:
  - override /model/attention: multihead

model:
  # Only a whole Transformer is deeper by default, so that swapping one half never changes the other.
  layers: ${oc.select:model.transformer_layers,1}
  decoder:
    name: transformer
    hidden_size: ${model.hidden_size}
    layers: ${model.layers}
    heads: ${oc.select:model.attention.heads,4}  # of the self-attention
    feed_forward_factor: 2  # the feed-forward layer's size, as a multiple of hidden_size; the paper has 4
    dropout: ${model.dropout}
    norm_first: ${model.modern}  # layer norm before each sublayer; the paper has it after

# For a whole Transformer. Otherwise these are null, which stands for the usual default.
optimizer:
  lr: ${only_for:model.encoder,transformer,${only_for:optimizer,adamw,${for_width:0.003,128}}}
  warmup_steps: ${only_for:model.encoder,transformer,${unless:scheduler._target_,400}}
