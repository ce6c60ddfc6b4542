name: word
vocab_size: null  # null: suited to the size of the corpus
shared: false  # one vocabulary for both languages
