name: wandb
entity: null
project: null  # null: WANDB_PROJECT, else seq2lab
group: null  # null: the jobs of a multirun share one
tags: []
# auto: online if you are logged in, without your own text, pictures and paths; else offline.
# online: sends those too. Also offline, disabled.
mode: auto
