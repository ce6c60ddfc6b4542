# Log the learning rate of each group of parameters.
lr_monitor:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
