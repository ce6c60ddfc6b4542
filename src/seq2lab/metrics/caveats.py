"""What qualifies a score. These counts are stored beside it, and said wherever it is shown."""

from collections.abc import Iterator, Mapping
from typing import Any

CAVEATS = CUT, BEYOND_LIMIT, SEEN = "cut_outputs", "references_beyond_limit", "seen_in_training"
PRETRAINING = "What pretraining saw is unknown. If that includes the {}s, the scores are too high."

Scores = Mapping[str, Any]  # as in result.json: with those counts, and the number of `sentences` scored


def is_training_data(scores: Scores) -> bool:
    """Whether the model has trained on most of the set. Filters keep a few pairs of any corpus from it."""
    return 2 * scores.get(SEEN, 0) > scores.get("sentences", 0)


def caveats(scores: Scores, noun: str, setting: str | None = "search.max_length") -> Iterator[str]:
    """`noun` names a source, as "test sentence" does. `setting` sets the length limit, if the reader can."""
    if seen := scores.get(SEEN):
        yield (
            f"This is {'' if is_training_data(scores) else 'partly '}a score on training data: the model has "
            f"trained on {seen:,} of the {scores['sentences']:,} {noun}s, or on their references."
        )
    effects = {CUT: "cut {:,} of the outputs", BEYOND_LIMIT: "is too low for {:,} of the references"}
    if found := [effect.format(scores[key]) for key, effect in effects.items() if scores.get(key)]:
        found[0] += f" for the {scores['sentences']:,} {noun}s"
        yield f"The length limit {', and '.join(found)}." + f" {setting} sets another limit." * bool(setting)
