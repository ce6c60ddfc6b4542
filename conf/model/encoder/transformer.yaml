# @package _global_
model:
  transformer_layers: 3  # the default of model.layers, if the decoder is a Transformer too
  encoder:
    name: transformer
    hidden_size: ${model.hidden_size}
    layers: ${model.layers}
    heads: ${oc.select:model.attention.heads,4}  # of the self-attention
    feed_forward_factor: 2  # the feed-forward layer's size, as a multiple of hidden_size; the paper has 4
    dropout: ${model.dropout}
    norm_first: ${model.modern}  # layer norm before each sublayer; the paper has it after
