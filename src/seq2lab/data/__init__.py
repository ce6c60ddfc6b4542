"""Reading corpora, tokenizers and batching."""
