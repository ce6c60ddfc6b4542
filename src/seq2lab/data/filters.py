"""Which pairs are not worth training on. Validation and test sets are never filtered."""

from seq2lab.data.languages import length

MAX_LENGTH = 100
MAX_RATIO = 6.0

# No language averages more. It stops a base64 blob, which is a single "word", from passing as short.
_CHARS_PER_WORD = 12


def drop_reason(
    source: str, target: str, max_length: int = MAX_LENGTH, max_ratio: float = MAX_RATIO
) -> str | None:
    """Why a cleaned pair is left out of training: "blank", "too long" or "length ratio". None to keep it."""
    if not source or not target:
        return "blank"
    # A few long words can beat the average, hence the floor under a small `max_length`.
    if max(len(source), len(target)) > _CHARS_PER_WORD * max(max_length, 20):
        return "too long"
    shorter, longer = sorted((length(source), length(target)))
    if longer > max_length:
        return "too long"
    # The end of the sentence counts too, so that "Cheers!" may take a whole phrase to translate.
    if longer + 1 > max_ratio * (shorter + 1):
        return "length ratio"
    return None
