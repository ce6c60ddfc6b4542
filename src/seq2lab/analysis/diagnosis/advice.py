"""The answer to "search or model?", and advice, in plain words and from the figures of a diagnosis.

A beam is recommended only for a better score. Fewer search errors can well mean worse outputs.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from seq2lab.data.kinds import TASKS

Diagnosis = Mapping[str, Any]  # what record.py makes

SIGNIFICANT = 0.01  # stricter than the usual 0.05, because seven beams each have a chance to be lucky
SMALL_GAIN = 0.1  # in score, which is not worth a wider beam
LARGE_GAIN = 1.0  # in score, which is worth a second look even if it may be chance
FEW_SENTENCES = 200
LENGTH_SLACK = 0.05
PENALTY_EFFECT = 0.02  # on the length ratio, below which changing the penalty is no remedy
FAIR_BUCKET = 20  # sentences, below which a bucket's score says little
STEEP_CHANGE = 0.25  # of the larger of two scores


def answer(diagnosis: Diagnosis) -> str:
    """The search is to blame only if a more thorough one scores better."""
    width, counts, total = diagnosis["beam_size"], diagnosis["verdicts"], len(diagnosis["sentences"])
    if diagnosis.get("warnings"):
        return "Neither can be judged, since the files seem to be wrong."
    if counts["right"] == total:
        return "Neither: every output is its reference."
    own, *thorough = (row for row in diagnosis["searches"] if (row["beam_size"] or width) >= width)
    leads = [(_sign(diagnosis) * (row["score"] - own["score"]), row) for row in thorough]
    sure = [(lead, row) for lead, row in leads if lead >= SMALL_GAIN and row["p_value"] < SIGNIFICANT]
    lead, best = max(sure or leads, key=lambda each: each[0])
    name = best["name"] if best["beam_size"] else "exact search"
    gain = f"{name} is better by {lead:.1f} {diagnosis['metric']['unit']}"
    if sure:
        return f"The search, at least in part: {gain}, which is more than chance."
    if lead >= LARGE_GAIN:
        return f"This set cannot tell: {gain}, but that may be chance."
    if errors := counts["search error"]:
        return (
            f"The model: {errors / total:.1%} of the outputs are search errors, but more thorough "
            "searches score no better beyond chance, because what the model prefers is wrong too."
        )
    unproven = ", though not every output is proven its best" if counts["undecided"] else ""
    return f"The model: no search found a text that it prefers to a wrong output{unproven}."


def advise(diagnosis: Diagnosis) -> list[str]:
    if diagnosis.get("warnings"):
        return list(diagnosis["warnings"])
    if diagnosis["verdicts"]["right"] == len(diagnosis["sentences"]):
        return ["This set shows no fault. Try a harder one."]
    return [*_on_the_beam(diagnosis), *_on_length(diagnosis), *_on_the_evidence(diagnosis)]


def _on_the_beam(diagnosis: Diagnosis) -> Iterator[str]:
    width = diagnosis["beam_size"]
    beams = {row["beam_size"]: row for row in diagnosis["searches"] if row["beam_size"]}
    own, exact, unit = beams[width], diagnosis["searches"][-1], diagnosis["metric"]["unit"]
    leads = {size: _sign(diagnosis) * (row["score"] - own["score"]) for size, row in beams.items()}
    top = max(leads, key=lambda size: leads[size])
    gains = {size: lead for size, lead in leads.items() if beams[size]["p_value"] < SIGNIFICANT}
    wins, loses = ("gains", "loses") if _sign(diagnosis) > 0 else ("saves", "adds")
    most = max(gains.values(), default=0)
    if most >= SMALL_GAIN:
        size = min(size for size, gain in gains.items() if gain >= max(SMALL_GAIN, most - SMALL_GAIN))
        gain = f"{wins} {gains[size]:.1f} {unit}"
        yield f"Use --beam-size {size}: it {gain} over beam {width}, more than chance."
    elif leads[top] >= LARGE_GAIN:
        yield (
            f"Beam {top} {wins} {leads[top]:.1f} {unit} over beam {width}, but that may be chance: "
            f"diagnose more {diagnosis['source_noun']}s before you change it."
        )
    elif _sign(diagnosis) * (exact["score"] - own["score"]) >= SMALL_GAIN and exact["p_value"] < SIGNIFICANT:
        yield f"No beam is better than beam {width} beyond chance, but --search exact is."
    elif width < max(beams):
        yield f"Beams above {width} are no better beyond chance: improve the model."
    else:
        yield f"No narrower beam is better than beam {width} beyond chance: improve the model."

    worse = [size for size, gain in gains.items() if size > width and gain <= -SMALL_GAIN]
    if misled := [size for size in worse if beams[size]["search_errors"] < own["search_errors"]]:
        size = max(misled)
        yield (
            f"Beam {size} cuts search errors from {own['search_errors']:.1%} to "
            f"{beams[size]['search_errors']:.1%}, yet {loses} {-gains[size]:.1f} {unit}: "
            "what the model likes best is worse than what a narrow beam finds."
        )


def _on_length(diagnosis: Diagnosis) -> Iterator[str]:
    penalty = diagnosis["length_penalty"]
    ratio, plain_ratio = (
        next(row["length_ratio"] for row in table if row["beam_size"] == diagnosis["beam_size"])
        for table in (diagnosis["searches"], diagnosis["without_length_penalty"]["searches"])
    )
    lengthens = ratio - plain_ratio >= PENALTY_EFFECT
    regardless = " with or without the length penalty" if penalty and not lengthens else ""
    if not 1 - LENGTH_SLACK <= ratio <= 1 + LENGTH_SLACK:
        how, side, fault = ("shorter", "above", "lost") if ratio < 1 else ("longer", "below", "repeated")
        # Greedy search has one hypothesis, so a penalty changes nothing there.
        may_help = lengthens or (ratio < 1 and not penalty and diagnosis["beam_size"] > 1)
        remedy = f"try a --length-penalty {side} {penalty:g}" if may_help else f"look for {fault} words"
        remedy += f", or a --min-length {side} {diagnosis['min_length']}" if diagnosis["min_length"] else ""
        yield f"Outputs are {abs(ratio - 1):.0%} {how} than the references{regardless}: {remedy}."

    if empty := diagnosis["without_length_penalty"]["empty_found"]:
        remedy = "keep the length penalty" if penalty else "try a length penalty or --min-length"
        noun, output = diagnosis["source_noun"], diagnosis["output_noun"]
        yield f"For {empty:.1%} of {noun}s the likeliest {output} found is the empty one: {remedy}."

    buckets = [bucket for bucket in diagnosis["by_length"] if bucket["sentences"] >= FAIR_BUCKET]
    first, last = (buckets[0]["score"], buckets[-1]["score"]) if buckets else (0, 0)
    if _sign(diagnosis) * (first - last) > max(LARGE_GAIN, STEEP_CHANGE * max(first, last)):
        task = TASKS[diagnosis["source_kind"]]
        further = ", or with a higher data.max_source_tokens" if task.has_long_sources else ""
        yield (
            f"From {diagnosis['length_side']}s of up to {buckets[0]['longest']} {diagnosis['length_unit']} "
            f"to those of {buckets[-1]['shortest']} to {buckets[-1]['longest']}, "
            f"{diagnosis['metric']['label']} {'falls' if last < first else 'rises'} "
            f"from {first:.1f} to {last:.1f}: "
            f"train on more long ones{', or split them' if task.translates else further}."
        )


def _on_the_evidence(diagnosis: Diagnosis) -> Iterator[str]:
    sentences, noun = diagnosis["sentences"], diagnosis["source_noun"]
    unscored = Counter(s["reference_forbidden_by"] for s in sentences if s["reference_score"] is None)
    for name in ("min_length", "no_repeat_ngram"):
        if unscored[name]:
            option = f"--{name.replace('_', '-')}"
            yield (
                f"{option} {diagnosis[name]} forbids {unscored[name]} of the {len(sentences)} references, so "
                f"missing them is no search error. {option} 0 shows what the constraint gains or costs."
            )
    if count := unscored["sparse_output"]:
        yield f"The sparse outputs give no probability to {count} of the {len(sentences)} references."
    if beyond := unscored[None]:
        yield (
            f"No search could write {beyond} of the references: they pass the length limit, or have words "
            "outside the vocabulary. Check that the files are aligned, and prefer a subword tokenizer."
        )
    if undecided := diagnosis["verdicts"]["undecided"]:
        yield (
            f"The verdict is undecided for {undecided} of {len(sentences)} {noun}s. "
            f"A --budget above {diagnosis['budget']} may decide more of them."
        )
    if len(sentences) < FEW_SENTENCES:
        yield f"A set of {len(sentences)} shows only large differences. Use 1,000 {noun}s."


def _sign(diagnosis: Diagnosis) -> int:
    return 1 if diagnosis["metric"]["higher_is_better"] else -1
