"""Scores of outputs against their references."""
