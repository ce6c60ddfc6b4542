name: translation
source: sentences
metrics: [bleu, chrf]  # also rouge1, rouge2, rougeL, cider, accuracy, error_rate, or one from a plugin
