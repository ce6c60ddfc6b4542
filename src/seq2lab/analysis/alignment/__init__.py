"""Word links from attention, and their scores against links made by hand."""
