"""Whether the search or the model is to blame for a wrong output."""

from typing import NamedTuple

from seq2lab.analysis.constraints import Constraint

VERDICTS = ("right", "search error", "model error", "undecided")
# The same text scores a little differently in another batch, so a smaller lead does not count.
TOLERANCE = 1e-4
_OUT_OF_REACH = {
    "min_length": "The reference is shorter than the search's minimum length.",
    "no_repeat_ngram": "The reference repeats an n-gram, which the search forbids.",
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


class Evidence(NamedTuple):
    """The two texts that may outscore an output, with the model's scores for them."""

    best: str  # the best that any search found
    best_score: float
    proven: bool  # that nothing outscores `best`
    reference: Followed

    def outscoring(self, output: str, score: float) -> list[str]:
        """Which of "reference" and "exact" are other texts than the `output`, with a higher score."""
        if self.best == output:  # the same text in other tokens counts for the output
            score = max(score, self.best_score)
        threshold = score + TOLERANCE * max(1, abs(score))
        reference = self.reference
        rivals = [("reference", reference.text, reference.score), ("exact", self.best, self.best_score)]
        return [name for name, text, own in rivals if text != output and own is not None and own > threshold]

    def judge(self, output: str, score: float) -> tuple[str, str]:
        """The verdict on an output, and its reason."""
        if output == self.reference.text:
            return "right", "The output is the reference."
        winners = self.outscoring(output, score)
        if "reference" in winners:
            return "search error", "The reference outscores the output."
        if winners:
            return "search error", "Exact search found a text that outscores the output."
        unwritable = self.reference.score is None
        note = f" {_OUT_OF_REACH[self.reference.forbidden_by]}" if unwritable else ""
        if not self.proven:
            return (
                "undecided",
                f"Nothing found outscores the output, but exact search ran out of budget.{note}",
            )
        reason = "The output is proven best, and is not the reference; it may be a paraphrase."
        return "model error", reason + note
