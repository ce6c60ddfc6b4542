"""Whose fault is a wrong translation: the search's, or the model's?"""

from typing import NamedTuple

from seq2lab.analysis.diagnosis.records import Verdict

# The same translation scores a little differently in another batch, so a smaller lead is no lead.
TOLERANCE = 1e-4


class Rival(NamedTuple):
    """A translation with the model's score for it."""

    text: str
    score: float


def outscored_by(output: Rival, best: Rival, reference: Rival | None) -> list[str]:
    """Which of the reference and the `best` translation found are other texts with a higher score."""
    # The same text in other tokens is no other translation. It speaks for the output.
    score = max(output.score, best.score) if best.text == output.text else output.score
    bar = score + TOLERANCE * max(1, abs(score))
    rivals = {"reference": reference, "exact": best}
    return [
        name for name, rival in rivals.items() if rival and rival.text != output.text and rival.score > bar
    ]


def judge(
    output: Rival, best: Rival, proven: bool, reference: str, reference_score: float | None
) -> tuple[Verdict, str]:
    """The verdict and its reason. A reference without a score is one that no search could write."""
    if output.text == reference:
        return "right", "The output is the reference."
    winners = outscored_by(
        output, best, None if reference_score is None else Rival(reference, reference_score)
    )
    if "reference" in winners:
        return "search error", "The reference outscores the output."
    if winners:
        return "search error", "Exact search found a translation that outscores the output."
    note = " The reference is too long, or has words that the model cannot write." * (reference_score is None)
    if proven:
        return (
            "model error",
            "The output is proven best, and is not the reference; it may be a paraphrase." + note,
        )
    return "undecided", "Nothing found outscores the output, but exact search ran out of budget." + note
