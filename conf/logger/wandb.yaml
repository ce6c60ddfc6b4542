name: wandb
entity: null
project: null  # null: WANDB_PROJECT, else seq2lab
group: null  # null: the jobs of a multirun share one
tags: []
mode: auto  # online if you are logged in, else offline; or online, offline, disabled
