name: adamw
lr: 0.002
embedding_lr_factor: 3.0  # multiplies the learning rate of embeddings, biases and gains
betas: [0.9, 0.995]
weight_decay: 0.1  # biases and gains do not decay
