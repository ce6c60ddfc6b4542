"""A comparison as tables, text, LaTeX, plots and a page."""
