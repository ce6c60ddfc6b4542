name: adam
lr: 0.002
embedding_lr_factor: 3.0  # multiplies the learning rate of embeddings, biases and gains
betas: [0.9, 0.995]
weight_decay: 0.0  # an L2 penalty, so far smaller values than AdamW's
