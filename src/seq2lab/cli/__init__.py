"""The `seq2lab` command: one module for each subcommand."""
