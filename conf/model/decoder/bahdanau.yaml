name: bahdanau
cell: lstm  # or gru, rnn
hidden_size: ${model.hidden_size}
layers: ${model.layers}
dropout: ${model.dropout}
layer_norm: ${model.modern}
deep_output: ${model.deep_output}  # predict from the state, the context and the last token, not the state alone
