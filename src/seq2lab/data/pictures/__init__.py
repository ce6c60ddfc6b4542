"""Pictures and their captions: the files, the tables that name them, and synthetic scenes."""
