name: sgd
lr: 1.0
embedding_lr_factor: 1.0  # multiplies the learning rate of embeddings, biases and gains
momentum: 0.0
weight_decay: 0.0
