name: unigram
vocab_size: null  # null: suited to the size of the corpus
shared: ${model.share_embeddings}  # one vocabulary for both sides
sampling: 0.0  # in training, draw cuts by probability to this power, such as 0.2; 0: never draw
bytes: true  # only symbols can do without
