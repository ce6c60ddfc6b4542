"""How a comparison was made, in sentences for a paper. They state only what the runs' files hold."""

import re
from collections.abc import Iterable, Sequence

from seq2lab.analysis.comparison.intervals import CONFIDENCE, RESAMPLES, TRIALS
from seq2lab.analysis.comparison.runs import FinishedRun
from seq2lab.core.hub import HUB
from seq2lab.report.comparison.tables import Record, examples_of

LIBRARIES = {
    "seq2lab": "seq2lab",
    "torch": "PyTorch",
    "lightning": "Lightning",
    "transformers": "Transformers",
}


def methods(record: Record, runs: Sequence[FinishedRun]) -> str:
    sizes = [group["n"] for group in record["groups"] if not group["is_system"]]
    metric, variants, most = record["metrics"][0], len(sizes), max(sizes)
    seeds = "one seed" if most == 1 else f"{_span(sizes)} seeds"
    corpus = _values(runs, "data.name")
    named = "" if "files" in corpus else f", corpus {_or(corpus)}"
    pairs = [run.result.pairs.get("train") for run in runs]
    labels = {each["name"]: each["label"] for each in record["metrics"]}
    chosen_by = _or(labels.get(run.select_by, run.select_by) for run in runs)
    sample = " (scored on a sample of that set)" if any(run.result.validated_on for run in runs) else ""
    steps = _span(run.result.steps for run in runs)
    unfinished = sum(record["unfinished"].values())
    tuned = [run for run in runs if run.is_fine_tuned]
    hub = [name for name in _values(tuned, "init_from") if re.fullmatch(r"hf:[\w.-]+(/[\w.-]+)?@\w+", name)]
    parents = f" ({_or(name.removeprefix(HUB) for name in hub)})" * bool(hub)
    averaged = f"the {len(record['corpora'])} corpora's average " * bool(record["corpora"])
    versions = [
        f"{label} {_or(found)}"
        for name, label in LIBRARIES.items()
        if (found := [run.result.versions[name] for run in runs if name in run.result.versions])
    ]
    sentences = [
        f"We trained {'one variant' if variants == 1 else f'{variants} variants'} with {seeds}"
        f"{' each' * (variants > 1)} ({record['task']}{named}{', synthetic data' * record['synthetic']}).",
        _of_some(runs, tuned, f"began from the weights of a model that was trained earlier{parents}"),
        _of_some(runs, [run for run in runs if run.identity.changes], "had settings changed during training"),
        f"Each run took {steps} step{'s' * (steps != '1')}"
        + (f" on {_span(filter(None, pairs))} training pairs" if all(pairs) else "")
        + f", and we kept its checkpoint with the best validation {chosen_by}{sample}.",
        f"It was scored on {record['sentences']:,} {examples_of(record)}, with a beam of "
        f"{_or(_values(runs, 'search.beam_size'))} and a length penalty of "
        f"{_or(_values(runs, 'search.length_penalty'))}.",
        f"We report {averaged}{metric['label']} ({record['signatures'][metric['name']]})"
        + (" as the mean and standard deviation over the seeds." if most > 1 else "."),
        record["test_in_words"],
        *record["caveats"],
        f"Jobs that did not finish are left out ({unfinished})." if unfinished else "",
        f"The software was {', '.join(versions)}." if versions else "",
    ]
    return " ".join(filter(None, sentences))


def test_in_words(record: Record) -> str:
    """What intervals.py did in this comparison. Empty if nothing was tested."""
    found = [gap for group in record["groups"] if (gap := group["difference"]) and gap["interval"]]
    if not found:
        return ""
    bootstrap = f"a paired bootstrap over the {examples_of(record)} ({RESAMPLES:,} resamples)"
    alone = f"the p-value is that of approximate randomisation ({TRIALS:,} trials)"
    subject = (
        f"Differences in {record['set_name']} {record['metrics'][0]['label']} from “{record['baseline']}”"
    )
    sentences = [f"{subject} have {CONFIDENCE:.0%} t intervals"]
    if all(gap["seed_variance"] is None for gap in found):
        sentences.append(f"with the variance of {bootstrap}; they do not cover seeds, and {alone}.")
    else:
        variance = f"whose variance adds that between seeds to that of {bootstrap}"
        sentences.append(f"with Satterthwaite's degrees of freedom, {variance}.")
        if any(gap["degrees_of_freedom"] is None for gap in found):
            sentences.append("Where a side has two seeds, each variance has its own t quantile instead.")
        if not all(gap["covers_seeds"] for gap in found):
            sentences.append("A side with one seed borrows the other's variance between seeds.")
        if any(gap["seed_variance"] is None for gap in found):
            sentences.append(f"Between two single runs, the interval does not cover seeds, and {alone}.")
    if len(found) > 1:
        sentences.append(f"Bonferroni's correction allows for {len(found)} comparisons.")
    return " ".join(sentences)


def _of_some(runs: Sequence[FinishedRun], some: Sequence[FinishedRun], predicate: str) -> str:
    who = "Each run" if len(some) == len(runs) else f"{len(some)} of the {len(runs)} runs"
    return f"{who} {predicate}." if some else ""


def _values(runs: Sequence[FinishedRun], key: str) -> list[str]:
    return [run.identity.settings.get(key, "unknown") for run in runs]


def _or(values: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(values))


def _span(numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(f"{number:,}" for number in (ordered[0], ordered[-1])))
