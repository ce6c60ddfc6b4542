"""Encoders, attention, decoders and the model that joins them."""
