name: translation
metrics: [bleu, chrf]  # also accuracy, error_rate, or one from a plugin
