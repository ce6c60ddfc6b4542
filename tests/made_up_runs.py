"""Finished runs without training: the translations are the references with some words spoilt."""

import json
import random
from functools import cache

import yaml

from interruptions import STORED
from seq2lab.config.files import compose
from seq2lab.config.overrides import typed_values
from seq2lab.data.pairs import examples
from seq2lab.metrics.scorer import DEFAULT_METRICS, Scorer
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.typed import Typed, write_typed

CONFIG = (STORED / "format-1" / "config.yaml").read_text(encoding="utf-8")


@cache
def sentences(count=60, seed=0):
    dice = random.Random(seed)
    return tuple(" ".join(f"w{dice.randrange(99)}" for _ in range(dice.randint(4, 15))) for _ in range(count))


@cache
def translated(references, errors, luck, metrics=DEFAULT_METRICS):
    dice = random.Random(luck)
    texts = [
        " ".join("x" if dice.random() < errors else word for word in line.split()) for line in references
    ]
    return texts, Scorer(metrics, examples(zip(references, references, strict=True), False), "fr").scores(
        texts
    )


def make_run(
    folder,
    settings=(),
    *,
    seed=1,
    errors=0.2,
    valid_errors=None,
    test=None,
    valid=None,
    config=None,
    metrics=DEFAULT_METRICS,
    typed=None,
    **result,
):
    """`settings` change the first release's config, by dotted keys; `result` changes result.json.

    With the overrides that were `typed`, it is a run of today."""
    config = config if typed is None else compose(typed)
    config = (config or yaml.load(CONFIG, getattr(yaml, "CSafeLoader", yaml.SafeLoader))) | {"seed": seed}
    if metrics != DEFAULT_METRICS:
        config["task"] = {"name": "translation", "metrics": list(metrics)}
        config["validation"]["select_by"] = metrics[0]
    for key, value in dict(settings).items():
        *sections, last = key.split(".")
        node = config
        for section in sections:
            node = node[section]
        node[last] = value
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    if typed is not None:
        write_typed(RunFolder(folder), Typed(typed, {"experiment": typed_values(typed).get("experiment")}))
    stored = {"format": 1, "steps": 40, "train_seconds": 90.0 + seed, "tokens_per_second": 1000.0}
    stored |= {"parameters": 1_500_000, "device": "cpu", "synthetic": True, "corpus_hash": "c0ffee" * 4}
    stored |= {"versions": {"seq2lab": "0.1.0"}, "commit": None, "model_code": "0123456789"}
    splits = {
        "test": (test or sentences(), errors),
        "valid": (valid or sentences(9, 1), valid_errors or errors),
    }
    for split, (references, rate) in splits.items():
        texts, stored[split] = translated(references, rate, seed, metrics)
        for kind, lines in {"src": references, "ref": references, "hyp": texts}.items():
            (folder / f"{split}.{kind}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    (folder / "result.json").write_text(json.dumps(stored | result), encoding="utf-8")
    best = stored["valid"][metrics[0]]
    rows = [
        f"step,train_seconds,val/loss,val/{metrics[0]}",
        "20,45,,",
        f"20,45,3,{best / 2}",
        f"40,90,2,{best}",
    ]
    (folder / "metrics.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return folder


def make_sweep(folder, variants, seeds=(1, 2), **options):
    """`variants` gives each name its rate of errors; None leaves its jobs unstarted."""
    jobs = []
    for number, (variant, errors) in enumerate(variants.items()):
        for seed in seeds:
            jobs.append({"folder": str(len(jobs)), "name": f"{variant} seed={seed}", "variant": variant})
            if errors is not None:
                settings = {"optimizer.warmup_steps": number}
                make_run(folder / jobs[-1]["folder"], settings, seed=seed, errors=errors, **options)
    folder.mkdir(exist_ok=True)
    (folder / "sweep.json").write_text(json.dumps({"format": 1, "name": "study", "jobs": jobs}), "utf-8")
    return folder
