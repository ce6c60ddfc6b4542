"""Using a trained model: its folder, and searching, scoring and attention maps with it."""
