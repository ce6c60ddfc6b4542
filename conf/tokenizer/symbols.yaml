name: symbols  # on each side characters or, where spaces separate them all, symbols such as phonemes
vocab_size: null  # null: all that occur
shared: ${model.share_embeddings}  # one vocabulary for both sides
sampling: 0.0  # only for bpe and unigram
bytes: true  # false: a letter that training lacks is unknown, and the vocabulary is 256 smaller
