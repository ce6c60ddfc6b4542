name: bpe
vocab_size: null  # null: suited to the size of the corpus
shared: ${model.share_embeddings}  # one vocabulary for both sides
sampling: 0.0  # in training, the chance of passing over a merge (BPE-dropout), such as 0.1
bytes: true  # only symbols can do without
