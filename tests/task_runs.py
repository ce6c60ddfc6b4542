"""Barely trained runs of the tasks other than translation, on synthetic corpora."""

import json
from random import Random

from tiny import train

WORDS = [
    first + second for first in ("ba", "ko", "mi", "su", "te", "ro") for second in ("l", "nd", "ski", "m")
]


def document(seed, sentences=12):
    dice = Random(seed)
    return " ".join(" ".join(dice.choices(WORDS, k=7)).capitalize() + "." for _ in range(sentences))


def train_task(task, folder, *overrides):
    """A summary is the first two sentences. An inflection adds a letter for the plural and the dative."""
    table = folder.with_name(f"{folder.name}-corpus.jsonl")
    data = ["data.held_out_size=20", f"data.train={table}"]
    if task == "captioning":
        rows, data[1:] = [], ["data.train_size=80", "model.context_gate=true", "model.encoder.channels=4"]
    elif task == "summarisation":
        rows = [{"article": document(n), "summary": document(n, 2)} for n in range(100)]
        data += ["data.max_source_tokens=70", "search.min_length=8", "search.no_repeat_ngram=2"]
    else:
        endings = {"N;NOM;SG": "", "N;NOM;PL": "e", "N;DAT;PL": "en"}
        lemmas = [first + second for first in WORDS for second in WORDS[:3]]
        rows = [{"lemma": w, "form": w + end, "tags": tags} for w in lemmas for tags, end in endings.items()]
        data += ["data.features_column=tags"]
    table.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    short = ["trainer.max_steps=12", "trainer.val_check_interval=12", "optimizer.lr=0.02"]
    return train(folder, *short, *overrides, data=[f"task={task}", *data])
