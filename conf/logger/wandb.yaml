name: wandb
entity: null  # null: WANDB_ENTITY, else your default team
project: null  # null: WANDB_PROJECT, else seq2lab
group: null  # null: WANDB_RUN_GROUP, else the sweep's name
tags: []  # added to WANDB_TAGS
mode: auto  # online if you are logged in, without your own text, pictures and paths; online sends those too; offline; disabled
