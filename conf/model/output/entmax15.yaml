name: entmax15
