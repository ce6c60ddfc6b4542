# Zeiler 2012, with the constants of Bahdanau et al. 2014.
name: adadelta
lr: 1.0
embedding_lr_factor: 1.0  # multiplies the learning rate of embeddings, biases and gains
rho: 0.95
eps: 1.0e-6
weight_decay: 0.0
