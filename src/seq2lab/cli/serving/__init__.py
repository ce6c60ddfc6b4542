"""`seq2lab serve`: the explain page live, and translations for programs."""
