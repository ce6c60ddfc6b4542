"""`seq2lab doctor`."""
