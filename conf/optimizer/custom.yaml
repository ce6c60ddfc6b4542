# Any torch optimizer, as in +optimizer._target_=torch.optim.RMSprop. null is that class's own default.
lr: null
embedding_lr_factor: 1.0  # multiplies the learning rate of embeddings, biases and gains
betas: null
weight_decay: null
