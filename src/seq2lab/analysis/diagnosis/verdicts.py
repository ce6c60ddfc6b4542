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


class Evidence(NamedTuple):
    """The two texts that may outscore an output, with the model's scores for them."""

    best: str  # the best that any search found
    best_score: float
    proven: bool  # that nothing outscores `best`
    reference: str
    reference_score: float | None  # None if no search could write the reference
    forbidden_by: Constraint | None = None  # if that is the reason

    def outscoring(self, output: str, score: float) -> list[str]:
        """Which of "reference" and "exact" are other texts than the `output`, with a higher score."""
        if self.best == output:  # the same text in other tokens counts for the output
            score = max(score, self.best_score)
        threshold = score + TOLERANCE * max(1, abs(score))
        rivals = {"reference": (self.reference, self.reference_score), "exact": (self.best, self.best_score)}
        return [
            name
            for name, (text, own) in rivals.items()
            if text != output and own is not None and own > threshold
        ]

    def judge(self, output: str, score: float) -> tuple[str, str]:
        """The verdict on an output, and its reason."""
        if output == self.reference:
            return "right", "The output is the reference."
        winners = self.outscoring(output, score)
        if "reference" in winners:
            return "search error", "The reference outscores the output."
        if winners:
            return "search error", "Exact search found a text that outscores the output."
        verdict, reason = (
            "undecided",
            "Nothing found outscores the output, but exact search ran out of budget.",
        )
        if self.proven:
            verdict = "model error"
            reason = "The output is proven best, and is not the reference; it may be a paraphrase."
        if self.reference_score is None:
            reason += f" {_OUT_OF_REACH[self.forbidden_by]}"
        return verdict, reason
