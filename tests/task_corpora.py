"""Small synthetic corpora of each task, and a tiny backbone."""

import json
from random import Random

import torch

from seq2lab.data.datasets.shapes import write_scenes

SHAPES = ["task=captioning", "data.train_size=40", "data.held_out_size=4"]
SOUNDS = {"a": "AA", "b": "B", "c": "K", "d": "D", "e": "EH", "o": "OW", "x": "K S"}
ENDINGS = {"N;SG": "", "N;PL": "e", "V;PST": "te"}


def word(dice, letters="abcdeox"):
    return "".join(dice.choices(letters, k=dice.randint(3, 6)))


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lexicon(size=120):
    dice = Random(0)
    words = sorted({word(dice) for _ in range(size)})
    return [f"{each}\t{' '.join(SOUNDS[letter] for letter in each)}" for each in words]


def inflections(size=40):
    dice = Random(0)
    lemmas = sorted({word(dice) for _ in range(size)})
    return [f"{lemma}\t{lemma}{ending}\t{tags}" for lemma in lemmas for tags, ending in ENDINGS.items()]


def news(size=60):
    """Each summary is its article's first sentence, which begins with a name that no other article has."""
    dice, records = Random(0), []
    for _ in range(size):
        first = f"{word(dice, 'bdgklmnprstaeiou').title()} {dice.choice(['wins', 'sings', 'leaves'])} today."
        rest = dice.sample(
            ["It rained.", "Many came.", "Nobody knew why.", "The town slept."], dice.randint(1, 3)
        )
        records.append({"article": " ".join([first, *rest]), "summary": first})
    return records


def write_news(path, records):
    return write(path, map(json.dumps, records))


def photos(folder, size=24):
    """Pictures in `folder`, and the rows of a table that gives each two captions."""
    pairs = write_scenes(folder, 0, size, 0)["train"]
    names = [f"train-{number:05}.png" for number in range(1, size + 1)]
    return [
        f"{name}\t{start}{pair.target}"
        for name, pair in zip(names, pairs, strict=True)
        for start in ("", "it is ")
    ]


def backbone(folder, kind="dinov2", seed=0):
    import transformers

    torch.manual_seed(seed)
    if kind == "dinov2":
        sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
        network = transformers.Dinov2Model(transformers.Dinov2Config(**sizes, image_size=32, patch_size=8))
    else:
        config = transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[12], depths=[1], layer_type="basic"
        )
        network = transformers.ResNetForImageClassification(config)
    network.save_pretrained(folder)
    processor = {"image_processor_type": "BitImageProcessor", "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def pretrained(folder):
    settings = {"backbone": folder, "picture_size": 32, "grid": 2}
    return ["model/encoder=pretrained", *(f"model.encoder.{key}={value}" for key, value in settings.items())]
