name: concat
hidden_size: ${model.hidden_size}
