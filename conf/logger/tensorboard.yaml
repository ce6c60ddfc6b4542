# Needs `pip install tensorboard`. Look with: tensorboard --logdir runs
name: tensorboard
