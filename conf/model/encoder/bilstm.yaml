name: bilstm
hidden_size: ${model.hidden_size}  # of a state; two directions have half each
layers: ${model.layers}
dropout: ${model.dropout}
summary: last  # C is the last state of each direction, or the mean of the states
residual: ${model.modern}  # upper layers add their input, and the states a quarter of the embedding
layer_norm: ${model.modern}
