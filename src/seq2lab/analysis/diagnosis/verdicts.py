"""Whether the search or the model is to blame for a wrong output.

Two texts may outscore an output: its reference, and the `best` that exact search found.
"""

from typing import Any, NamedTuple

from seq2lab.inference.translator import Translation
from seq2lab.search.scoring import Constraint

VERDICTS = ("right", "search error", "model error", "undecided")
# The same text scores a little differently in another batch, so a smaller lead does not count.
TOLERANCE = 1e-4
_OUT_OF_REACH = {
    "min_length": "The reference is shorter than the search's minimum length.",
    "no_repeat_ngram": "The reference repeats an n-gram, which the search forbids.",
    "sparse_output": "The model gives the reference no probability.",
    None: "The reference is too long, or has words that the model cannot write.",
}


class Followed(NamedTuple):
    """A reference in the beam. One that no search could write has only its text."""

    text: str
    log_prob: float | None = None
    score: float | None = None
    lost_at: int | None = None  # the step, from 1, at which it fell out of the beam
    lost_token: str | None = None
    lost_after: str | None = None  # the text before that token
    forbidden_by: Constraint | None = None  # if that is why no search could write it


def outscoring(output: Translation, best: Translation, reference: Followed) -> list[str]:
    """Which of "reference" and "exact" are other texts than the `output`, with a higher score."""
    # The same text in other tokens counts for the output.
    score = max(output.score, best.score) if best.text == output.text else output.score
    threshold = score + TOLERANCE * max(1, abs(score))
    rivals = [("reference", reference.text, reference.score), ("exact", best.text, best.score)]
    return [name for name, text, own in rivals if text != output.text and own is not None and own > threshold]


def judge(output: Translation, greedy: Translation, best: Translation, reference: Followed) -> dict[str, Any]:
    """The verdict on an output, with its reason and its evidence."""
    winners = outscoring(output, best, reference)
    note = f" {_OUT_OF_REACH[reference.forbidden_by]}" if reference.score is None else ""
    if output.text == reference.text:
        verdict, reason = "right", "The output is the reference."
        # It may have spelt the reference in other tokens, so nothing was lost.
        reference = Followed(reference.text, score=reference.score, forbidden_by=reference.forbidden_by)
    elif winners:
        verdict = "search error"
        winner = "The reference" if "reference" in winners else "Exact search found a text that"
        reason = f"{winner} outscores the output."
    elif best.proven:
        verdict = "model error"
        reason = f"The output is proven best, and is not the reference; it may be a paraphrase.{note}"
    else:
        verdict = "undecided"
        reason = f"Nothing found outscores the output, but exact search ran out of budget.{note}"
    return {
        "output": output.text,
        "greedy": greedy.text,
        "best": best.text,
        "verdict": verdict,
        "reason": reason,
        "outscored_by": winners,
        "output_score": output.score,
        "reference_score": reference.score,
        "best_score": best.score,
        "proven": bool(best.proven),
        "reference_lost_at": reference.lost_at,
        "reference_lost_token": reference.lost_token,
        "reference_lost_after": reference.lost_after,
        "reference_forbidden_by": reference.forbidden_by,
    }
