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
    scores, scorers, unit = {}, {}, state.model.spec.error_unit
    splits = False if plan.validation.whole_lines else None
    for name, pairs in corpus.sets.items():
        sides = {"src": [pair.source for pair in pairs], "ref": [pair.target for pair in pairs]}
        for kind, lines in (sides | {"hyp": texts[name]}).items():
            write_atomically(folder.text(name, kind), "".join(line + "\n" for line in lines))
        scorers[name] = scorer = plan.scorer(pairs, name in corpus.grouped, unit)
        scores[name] = scorer.scores(texts[name]) | extract_figures(scorer, texts[name])
        scores[name] |= count_limited(translator, scorer, found[name], split_sentences=splits)
        scores[name][SEEN] = len(scorer.examples.keys() & _seen_rows(corpus, name))
    result = {**figures, "select_by": plan.select_by, "valid": scores["valid"], "test": scores["test"]}
    if names := plan.corpus.test_names():
        result["test_sets"] = [
            {"name": name, "files": key, "hash": corpus.set_hashes[key], **scores[key]}
            for key, name in names.items()
        ]
    result |= {
        "caveats": list(_caveats(state, scores, figures["best_step"])),
        "seen_test_lines": [row + 1 for row in _seen_rows(corpus, "test")],
        "error_unit": unit,
        "synthetic": plan.corpus.synthetic,
        "pairs": corpus.counts,
        "split_lines": sum(each.sentences > 1 for each in found["valid"] + found["test"]),
        "corpus_hash": corpus.corpus_hash,
        "test_hash": corpus.set_hashes["test"],
        "versions": {"python": platform.python_version(), "seq2lab": __version__}
        | {name: version(name) for name in (*LIBRARIES, *["transformers"] * bool(plan.pretrained))},
        "commit": _commit(),
    }
    result = write_result(folder, result)
    scorer = scorers["test"]
    if log.isEnabledFor(logging.INFO):
        print(_summary(result, state, texts["test"], scorer), flush=True)
        if not in_python.get():
            print(f"\n{_how_to_use(state)}", flush=True)
    if wandb:
        _finish(wandb, result, texts["test"], scorer, plan.task.source)
    return result


def _seen_rows(corpus: Prepared, name: str) -> list[int]:
    """The rows of a set that overlap with training, and those that share their source and so their output."""
    sources = [clean(pair.source) for pair in corpus.sets[name]]
    seen = {sources[row] for row in corpus.seen[name]} - {""}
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
    sets = {split: result[split] for split in ("valid", "test")}
    sets |= {f"test_{number}": each for number, each in enumerate(result.get("test_sets", []), 1)}
    summary = {f"{split}/{key}": value for split in sets for key, value in flatten(sets[split]).items()}
    summary |= {f"{split}/on_training_data": is_training_data(each) for split, each in sets.items()}
    summary |= {name: result[name] for name in ("parameters", "best_step", "tokens_per_second")}
    summary |= {"val/gain": result["gain"]} if "gain" in result else {}
    if result["validated_on"]:  # a sweep's agent reads this key, which so far is the score of a sample
        summary[f"val/best_{result['select_by']}"] = objective(result)
    run.finish(summary, exit_code=0, lengths=((f"{side}_length", f"test_{metric.name}"), points))


def _summary(result: dict[str, Any], state: TrainState, hypotheses: list[str], scorer: Scorer) -> str:
    test = result["test"]
    scores = scorer.summary(test)
    headline = f"{scores} on training data" if is_training_data(test) else f"Test {scores}"
    headline += " on the first set" if "test_sets" in result else ""
    headline += " on synthetic data" if result["synthetic"] else ""
    lines = ["", f"{headline}, from the best model (step {result['best_step']:,} of {result['steps']:,})"]
    for each in result.get("test_sets", []):
        lines.append(f"  {printable(each['name'])}: {scorer.summary(each)} ({each['files']}.hyp)")
    lines += [*result["caveats"], *extract_lines(scorer, test)]
    if "gain" in result:
        name, size = result["select_by"], result["validated_on"] or len(state.corpus.valid)
        before, gain = result["valid_before"][name], result["gain"]
        name = scorer.metrics[name].label if name in scorer.metrics else name
        lines.append(
            f"Validation {name} was {before:.2f} before the first step, and is {before + gain:.2f} "
            f"({gain:+.2f}), on {size:,} lines."
        )
    if result["validated_on"]:
        lines.append(f"On the whole validation set: {scorer.summary(result['valid'])}")
    lines += [f"{metric.label} signature: {metric.signature}" for metric in scorer.metrics.values()]
    task = state.plan.corpus.task
    for index in spread_by_length(state.corpus.test, SAMPLES, task):
        pair = state.corpus.test[index]
        sides = {"source": pair.source, "reference": pair.target, task.output_noun: hypotheses[index]}
        lines += ["", *(f"  {name:<12}{_excerpt(text)}" for name, text in sides.items())]
    return "\n".join(lines)


def _how_to_use(state: TrainState) -> str:
    task, plugins = state.plan.corpus.task, plugin_options(state.plan.config.get("plugins", []))
    verb, *example = ["translate"] if task.reads_text else ["caption", state.corpus.test[0].source]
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
