# Validate and keep an exponential moving average of the weights.
ema:
  _target_: lightning.pytorch.callbacks.EMAWeightAveraging
  decay: 0.99  # the average spans about 1 / (1 - decay) steps
