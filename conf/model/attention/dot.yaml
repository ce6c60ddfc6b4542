name: dot
scaled: ${model.modern}  # divide the score by the square root of the size
