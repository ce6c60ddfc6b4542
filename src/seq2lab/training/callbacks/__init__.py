"""The callbacks of every run, one for each job. `trainer.py` puts them in order, before the user's own."""
