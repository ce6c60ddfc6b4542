"""Searches for the best translation. They know a model only as a Stepper."""
