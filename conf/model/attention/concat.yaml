name: concat
hidden_size: ${model.attention_size}
