name: luong
cell: lstm  # or gru, rnn
hidden_size: ${model.hidden_size}
layers: ${model.layers}
dropout: ${model.dropout}
layer_norm: ${model.modern}
input_feeding: true  # each step also reads the last attentional state
