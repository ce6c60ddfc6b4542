"""The corpora that come with seq2lab, or that it knows how to fetch and read."""
