"""The end of a run: test the best model, write result.json and the texts, and say what to do next."""

import logging
import platform
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from seq2lab import __version__
from seq2lab.analysis.evaluation import count_limited
from seq2lab.analysis.lengths import by_length
from seq2lab.core.atomic import write_atomically
from seq2lab.core.commands import command, in_python, plugin_options
from seq2lab.data.kinds import SourceKind
from seq2lab.data.lines import clean, printable
from seq2lab.data.prepare import Prepared
from seq2lab.data.spelling import describe_unspelt
from seq2lab.inference.translator import Translation, Translator
from seq2lab.metrics.caveats import PRETRAINING, SEEN, caveats, is_training_data
from seq2lab.metrics.extracts import extract_figures, extract_lines
from seq2lab.metrics.scorer import Scorer
from seq2lab.runs.dotted import flatten
from seq2lab.runs.result import objective, write_result
from seq2lab.tracking.wandb_run import WandbRun
from seq2lab.training.callbacks.beam_search import mean_loss, spread_by_length, translate_all
from seq2lab.training.distributed import rank
from seq2lab.training.state import TrainState

log = logging.getLogger(__name__)

LIBRARIES = ("torch", "lightning", "sentencepiece", "sacrebleu")
SAMPLES, SAMPLE_CHARS = 3, 300


def score_and_report(
    state: TrainState, figures: dict[str, Any], known: dict[str, Translation], wandb: WandbRun | None
) -> dict[str, Any] | None:
    """Score the whole sets with the best model. `known` are the translations of its validation, by source."""
    folder, corpus, plan = state.folder, state.corpus, state.plan
    translator = Translator.load(folder.model, figures["device"], cuda_graphs=plan.trainer.cuda_graphs)
    rest = (pair for pairs in corpus.sets.values() for pair in pairs if pair.source not in known)
    known = known | translate_all(translator, rest, plan.validation.whole_lines)
    found = {name: [known[pair.source] for pair in pairs] for name, pairs in corpus.sets.items()}
    if figures["validated_on"] or "limit_val_batches" in plan.trainer.flags:
        figures = figures | {"valid_loss": mean_loss(translator, corpus.valid)}
    if rank() > 0:
        return None
    texts = {name: [translation.text for translation in translations] for name, translations in found.items()}
    scores, by_corpus, scorers, unit = {}, {}, {}, state.model.spec.error_unit
    splits = False if plan.validation.whole_lines else None
    for name in corpus.sets:
        pairs = corpus.untagged(name)
        sides = {"src": [pair.source for pair in pairs], "ref": [pair.target for pair in pairs]}
        for kind, lines in (sides | {"hyp": texts[name]}).items():
            write_atomically(folder.text(name, kind), "".join(line + "\n" for line in lines))
        scorers[name] = scorer = plan.scorer(pairs, corpus.parts(name), unit)
        scores[name] = scorer.scores(texts[name]) | extract_figures(scorer, texts[name])
        by_corpus[name], seen = scorer.by_corpus(texts[name]), _seen_rows(corpus, name)
        for member, own in scorer.corpora.items():
            tags = plan.corpus.members[member].tags or None
            counts = count_limited(translator, own, found[name], split_sentences=splits, tags=tags)
            for key, count in (counts | {SEEN: len(own.examples.keys() & seen)}).items():
                by_corpus[name][member][key], scores[name][key] = count, scores[name].get(key, 0) + count
    result = {**figures, "select_by": plan.select_by, "valid": scores["valid"], "test": scores.get("test")}
    if any(plan.corpus.members):
        result["by_corpus"] = _by_corpus(state, by_corpus, figures["epochs"])
    if names := plan.corpus.test_names():
        result["test_sets"] = [
            {"name": name, "files": key, "hash": corpus.set_hashes[key], **scores[key]}
            for key, name in names.items()
        ]
    result |= {
        "caveats": list(_caveats(state, scores, figures["best_step"])),
        **{f"seen_{name}_lines": [row + 1 for row in _seen_rows(corpus, name)] for name in ("valid", "test")},
        "error_unit": unit,
        "synthetic": plan.corpus.synthetic,
        "pairs": corpus.counts,
        "split_lines": sum(each.sentences > 1 for each in found["valid"] + found.get("test", [])),
        "corpus_hash": corpus.corpus_hash,
        "test_hash": corpus.set_hashes.get("test"),
        "versions": {"python": platform.python_version(), "seq2lab": __version__}
        | {name: version(name) for name in (*LIBRARIES, *["transformers"] * bool(plan.pretrained))},
        "commit": _commit(),
    }
    result = write_result(folder, result)
    shown = "test" if corpus.test else "valid"
    scorer = scorers[shown]
    if log.isEnabledFor(logging.INFO):
        print(_summary(result, state, shown, texts[shown], scorer), flush=True)
        if not in_python.get():
            print(f"\n{_how_to_use(state)}", flush=True)
    if wandb:
        _finish(wandb, result, texts[shown], scorer, plan.task.source)
    return result


def _by_corpus(state: TrainState, scores: dict[str, Any], epochs: float) -> dict[str, Any]:
    """`scores` has those of each set, by corpus."""
    corpus, found = state.corpus, {}
    for (name, member), drawn in zip(state.plan.corpus.members.items(), corpus.draws, strict=True):
        found[name] = {
            **dict(zip(("source_lang", "target_lang"), member.languages, strict=True)),
            "tags": list(member.tags),
            "synthetic": member.synthetic,
            "share": drawn / sum(corpus.draws),
            "epochs": epochs * drawn / corpus.by_corpus[name]["train"],
            "pairs": corpus.by_corpus[name],
            **{split: scores.get(split, {}).get(name) for split in ("valid", "test")},
        }
    return found


def _seen_rows(corpus: Prepared, name: str) -> list[int]:
    """The rows of a set that overlap with training, and those that share their source and so their output."""
    sources = [clean(pair.source) for pair in corpus.sets.get(name, [])]
    seen = {sources[row] for row in corpus.seen.get(name, [])} - {""}
    return [row for row, source in enumerate(sources) if source in seen]


def _caveats(state: TrainState, scores: dict[str, Any], best_step: int) -> Iterator[str]:
    noun = state.plan.corpus.task.source_noun
    for name in sorted(scores):  # the tests first
        yield from caveats(scores[name], f"{'validation' if name == 'valid' else name} {noun}")
    if not best_step:
        yield "Fine-tuning did not help, so these are the first weights' scores. Try a lower optimizer.lr."
    yield from describe_unspelt(state.corpus.counts.get("unspelt", {}))
    if state.plan.pretrained:
        yield PRETRAINING.format(f"held-out {noun}")
    elif not state.corpus.counts.get("seen_earlier_is_complete", True):
        yield f"It is unknown whether the model of init_from has trained on the held-out {noun}s."


def _finish(
    run: WandbRun, result: dict[str, Any], hypotheses: list[str], scorer: Scorer, kind: SourceKind
) -> None:
    """Give W&B the final scores, and the test's score by length."""
    metric = scorer.metrics.get(result["select_by"]) or next(iter(scorer.metrics.values()))
    rows = scorer.statistics(metric.name, hypotheses)
    side, _, buckets = by_length(scorer, metric, kind)
    points = [((b.shortest + b.longest) / 2, float(metric.score(rows[b.indices].sum(0)))) for b in buckets]
    splits = [split for split in ("valid", "test") if result[split]]
    sets = {split: result[split] for split in splits}
    for name, own in result.get("by_corpus", {}).items():
        sets |= {f"{split}/{name}": own[split] for split in splits if own[split]}
    sets |= {f"test_{number}": each for number, each in enumerate(result.get("test_sets", []), 1)}
    summary = {f"{split}/{key}": value for split in sets for key, value in flatten(sets[split]).items()}
    summary |= {f"{split}/on_training_data": is_training_data(each) for split, each in sets.items()}
    summary |= {name: result[name] for name in ("parameters", "best_step", "tokens_per_second")}
    summary |= {"val/gain": result["gain"]} if "gain" in result else {}
    if result["validated_on"]:  # a sweep's agent reads this key, which so far is the score of a sample
        summary[f"val/best_{result['select_by']}"] = objective(result)
    run.finish(summary, exit_code=0, lengths=((f"{side}_length", f"{splits[-1]}_{metric.name}"), points))


def _summary(
    result: dict[str, Any], state: TrainState, split: str, hypotheses: list[str], scorer: Scorer
) -> str:
    """Of the test set, or of the validation set if there is none."""
    test, pairs = result[split], state.corpus.sets[split]
    scores = scorer.summary(test)
    headline = f"{scores} on training data" if is_training_data(test) else f"Test {scores}"
    headline = headline.replace("Test", "No test set. Validation") if split == "valid" else headline
    headline += f" in the mean of {len(scorer.corpora)} corpora" if len(scorer.corpora) > 1 else ""
    headline += " on the first set" if "test_sets" in result else ""
    headline += " on synthetic data" if result["synthetic"] else ""
    lines = ["", f"{headline}, from the best model (step {result['best_step']:,} of {result['steps']:,})"]
    for each in result.get("test_sets", []):
        lines.append(f"  {printable(each['name'])}: {scorer.summary(each)} ({each['files']}.hyp)")
    for name, own in result.get("by_corpus", {}).items():
        lines += [f"  {name}: {scorer.summary(own[split])}"] if own[split] else []
    lines += [*result["caveats"], *extract_lines(scorer, test)]
    if "gain" in result:
        name, size = result["select_by"], result["validated_on"] or len(state.corpus.valid)
        before, gain = result["valid_before"][name], result["gain"]
        name = scorer.metrics[name].label if name in scorer.metrics else name
        lines.append(
            f"Validation {name} was {before:.2f} before the first step, and is {before + gain:.2f} "
            f"({gain:+.2f}), on {size:,} lines."
        )
    if result["validated_on"] and split == "test":
        lines.append(f"On the whole validation set: {scorer.summary(result['valid'])}")
    lines += [f"{metric.label} signature: {metric.signature}" for metric in scorer.metrics.values()]
    task = state.plan.corpus.task
    for index in spread_by_length(pairs, SAMPLES, task):
        pair = pairs[index]
        sides = {"source": pair.source, "reference": pair.target, task.output_noun: hypotheses[index]}
        lines += ["", *(f"  {name:<12}{_excerpt(text)}" for name, text in sides.items())]
    return "\n".join(lines)


def _how_to_use(state: TrainState) -> str:
    task, plugins = state.plan.corpus.task, plugin_options(state.plan.config.get("plugins", []))
    verb, *example = (
        ["translate"] if task.reads_text else ["caption", (state.corpus.test or state.corpus.valid)[0].source]
    )
    if len(sets := state.model.spec.source.tag_sets) > 1 and "" not in sets:
        example = ["--tags", next(iter(sets))]
    offer = "Translate your own sentences" if task.translates else f"Try it on a {task.source_noun}"
    return f"{offer}: {command('seq2lab', verb, state.folder.path, *example, *plugins)}"


def _excerpt(text: str) -> str:
    return printable(text[:SAMPLE_CHARS].replace("\t", "  ")) + ("..." if len(text) > SAMPLE_CHARS else "")


def _commit() -> str | None:
    """The commit of the checkout that this code runs from; None for an installed copy."""
    checkout = Path(__file__).parents[3]
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    if (checkout / ".git").exists() and (checkout / "train.py").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(describe, cwd=checkout, stderr=subprocess.PIPE, text=True).strip()
    return None
