"""Measurements on corpora, translations and searches."""
