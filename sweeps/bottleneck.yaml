# Does one fixed vector lose long sentences that attention keeps (Bahdanau et al. 2014, figure 2)?
# The decoder is the same on both sides. Without attention, it reads the encoder's summary at every step.
grid:
  seed: [1, 2, 3]
  model/attention: [none, concat]
