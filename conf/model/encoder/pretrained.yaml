name: pretrained
backbone: facebook/dinov2-small  # a name on Hugging Face, perhaps with @REVISION, or a folder
hidden_size: ${model.hidden_size}
picture_size: 224  # pixels; every picture is squashed to a square
grid: 7  # cells along a side, to which the backbone's own are pooled
dropout: ${model.dropout}
add_whole: false  # true: the whole picture's vector is added to every cell's
