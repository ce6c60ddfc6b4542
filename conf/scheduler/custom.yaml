# Any torch scheduler, as in +scheduler._target_=torch.optim.lr_scheduler.StepLR +scheduler.step_size=100.
interval: null  # step (the default) or epoch
