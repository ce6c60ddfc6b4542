"""A few random networks that between them have every built-in part."""

import torch

from seq2lab.models.build import build_network

SIZE, VOCAB = 8, 12
EVERY_PART = [  # encoder, attention, decoder, output, and the decoder's cell
    ("bilstm", "concat", "bahdanau", "softmax", "lstm"),
    ("bigru", "coverage", "luong", "copy", "gru"),
    ("birnn", "local", "luong", "softmax", "rnn"),
    ("lstm", "none", "plain", "softmax", "lstm"),
    ("gru", "dot", "bahdanau", "copy", "gru"),
    ("rnn", "multihead", "transformer", "softmax", None),
    ("transformer", "multihead", "transformer", "copy", None),
    ("bilstm", "general", "hard", "softmax", "lstm"),
    ("gru", "dot", "luong", "entmax15", "gru"),
    ("cnn", "general", "luong", "softmax", "lstm"),
    ("pretrained", "multihead", "transformer", "softmax", None),
]
PICTURES = {"cnn": (3, 8, 8), "pretrained": (5, VOCAB)}


def model_of(encoder, attention, decoder, output, cell, device="cpu", size=SIZE):
    """With weights so large that source and prefix matter, and that translations have many lengths."""
    torch.manual_seed(0)
    grid = {"picture_size": 8, "grid": 2} if encoder in PICTURES else {}
    has_hidden_layer = attention in ("concat", "local", "coverage")
    spec = {
        "encoder": {"name": encoder, "hidden_size": size} | grid,
        "attention": {"name": attention} | ({"hidden_size": size} if has_hidden_layer else {}),
        "decoder": {"name": decoder, "hidden_size": size} | ({"cell": cell} if cell else {}),
        "output": {"name": output},
        "embedding_size": size,
        "context_gate": encoder == "cnn",
    }
    model = build_network(spec, VOCAB, VOCAB).eval().requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=0.8)
    return model.to(device)
