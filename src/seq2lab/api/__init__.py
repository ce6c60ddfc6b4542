"""What `import seq2lab` offers to programs and notebooks: `train`, `Run`, `Translator` and `compare`."""
