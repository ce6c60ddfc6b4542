name: word
vocab_size: null  # null: suited to the size of the corpus
shared: ${model.share_embeddings}  # one vocabulary for both sides
sampling: 0.0  # only for bpe and unigram
bytes: true  # only symbols can do without
