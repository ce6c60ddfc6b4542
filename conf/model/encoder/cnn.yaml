name: cnn
hidden_size: ${model.hidden_size}
picture_size: 64  # pixels; every picture is squashed to a square
grid: 8  # cells along a side
channels: 24  # of the first convolution; each further one has twice as many
dropout: ${model.dropout}
