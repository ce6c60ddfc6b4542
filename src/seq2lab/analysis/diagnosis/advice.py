"""Advice in plain words, each piece from the figures of a diagnosis.

A beam is recommended only for measured BLEU. Fewer search errors can well mean worse translations.
"""

from collections.abc import Iterator

from seq2lab.analysis.diagnosis.records import Diagnosis

SIGNIFICANT = 0.01  # stricter than the usual 0.05, because seven beams each have a chance to be lucky
SMALL_GAIN = 0.1  # BLEU that is not worth a wider beam
LARGE_GAIN = 1.0  # BLEU that is worth a second look even if it may be chance
FEW_SENTENCES = 200
LENGTH_SLACK = 0.05
PENALTY_EFFECT = 0.02  # on the length ratio, below which changing the penalty is no remedy
FAIR_BAND = 20  # sentences, below which a band's BLEU says little
STEEP_FALL = 0.75


def advise(diagnosis: Diagnosis) -> list[str]:
    if diagnosis["verdicts"]["right"] == len(diagnosis["sentences"]):
        return ["Every output is its reference, so this set shows no fault. Try harder sentences."]
    return [*_on_the_beam(diagnosis), *_on_length(diagnosis), *_on_the_evidence(diagnosis)]


def _on_the_beam(diagnosis: Diagnosis) -> Iterator[str]:
    width = diagnosis["beam_size"]
    beams = {row["beam_size"]: row for row in diagnosis["searches"] if row["beam_size"]}
    own, top = beams[width], max(beams.values(), key=lambda row: row["bleu"])
    clear = {size: row for size, row in beams.items() if row["p_value"] < SIGNIFICANT}
    gains = {size: row["bleu"] - own["bleu"] for size, row in clear.items()}
    most = max(gains.values(), default=0)
    if most >= SMALL_GAIN:
        size = min(size for size, gain in gains.items() if gain >= max(SMALL_GAIN, most - SMALL_GAIN))
        yield f"Use --beam-size {size}: it gains {gains[size]:.1f} BLEU over beam {width}, more than chance."
    elif (lead := top["bleu"] - own["bleu"]) >= LARGE_GAIN:
        yield (
            f"Beam {top['beam_size']} gains {lead:.1f} BLEU over beam {width}, but that may be chance: "
            "diagnose more sentences before you change it."
        )
    elif width < max(beams):
        yield f"Beams above {width} gain no BLEU beyond chance: improve the model."
    else:
        yield f"No narrower beam gains BLEU over beam {width} beyond chance: improve the model."

    for size in sorted(gains, reverse=True):
        if (
            size > width
            and gains[size] <= -SMALL_GAIN
            and beams[size]["search_errors"] < own["search_errors"]
        ):
            yield (
                f"Beam {size} cuts search errors from {own['search_errors']:.0%} to "
                f"{beams[size]['search_errors']:.0%}, yet loses {-gains[size]:.1f} BLEU: what the model "
                "likes best is worse than what a narrow beam finds."
            )
            break


def _on_length(diagnosis: Diagnosis) -> Iterator[str]:
    penalty = diagnosis["length_penalty"]
    ratio, plain_ratio = (
        next(row["length_ratio"] for row in table if row["beam_size"] == diagnosis["beam_size"])
        for table in (diagnosis["searches"], diagnosis["without_length_penalty"]["searches"])
    )
    lengthens = ratio - plain_ratio >= PENALTY_EFFECT
    regardless = " with or without the length penalty" if penalty and not lengthens else ""
    if ratio < 1 - LENGTH_SLACK:
        # Greedy search has no rivals for a penalty to choose between.
        untried = not penalty and diagnosis["beam_size"] > 1
        remedy = (
            f"try a --length-penalty above {penalty:g}" if lengthens or untried else "look for lost words"
        )
        yield f"Outputs are {1 - ratio:.0%} shorter than the references{regardless}: {remedy}."
    elif ratio > 1 + LENGTH_SLACK:
        remedy = f"try a --length-penalty below {penalty:g}" if lengthens else "look for repeated words"
        yield f"Outputs are {ratio - 1:.0%} longer than the references{regardless}: {remedy}."

    if empty := diagnosis["without_length_penalty"]["empty"]:
        remedy = "keep the length penalty" if penalty else "try a length penalty or --min-length"
        yield f"For {empty:.1%} of sentences the likeliest translation is the empty one: {remedy}."

    bands = [band for band in diagnosis["by_length"] if band["sentences"] >= FAIR_BAND]
    if bands and bands[-1]["bleu"] < STEEP_FALL * bands[0]["bleu"]:
        yield (
            f"BLEU falls from {bands[0]['bleu']:.1f} on sources of up to {bands[0]['longest']} words to "
            f"{bands[-1]['bleu']:.1f} on those of {bands[-1]['shortest']} to {bands[-1]['longest']}: "
            "train on more long sentences, or split them."
        )


def _on_the_evidence(diagnosis: Diagnosis) -> Iterator[str]:
    sentences = diagnosis["sentences"]
    if beyond := sum(sentence["reference_score"] is None for sentence in sentences):
        yield (
            f"No search could write {beyond} of the references: they pass the length limit, or have words "
            "outside the vocabulary. Check that the files are aligned, and prefer a subword tokenizer."
        )
    if undecided := diagnosis["verdicts"]["undecided"]:
        yield (
            f"The verdict is undecided for {undecided} of {len(sentences)} sentences. "
            f"A --budget above {diagnosis['budget']} may decide more of them."
        )
    if len(sentences) < FEW_SENTENCES:
        yield f"A set of {len(sentences)} shows only large differences in BLEU. Use 1,000 sentences."
