# @package _global_
model:
  output:
    name: entmax15

loss:
  label_smoothing: 0.0  # smoothing asks for some probability on every token, and so undoes the sparsity
