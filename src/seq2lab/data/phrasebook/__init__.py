"""A synthetic English to French corpus with known word links, made by a small grammar.

Each English sentence has exactly one translation, so a perfect score is possible. To that end all is in
the present tense, "you" is always "tu", and "I", "you", "we" and "they" are masculine.
"""

from seq2lab.data.phrasebook.dice import Dice
from seq2lab.data.phrasebook.everyday import EVERYDAY, GREETING
from seq2lab.data.phrasebook.grammar import sentence
from seq2lab.data.phrasebook.phrase import Example

# A set phrase is learnt by heart, so it must come up often: the greeting is 1% of the training pairs
# and each of the others 0.5%.
_SET_PHRASES = (GREETING, GREETING, *EVERYDAY)
_SET_PHRASE_SHARE = 0.005 * len(_SET_PHRASES)


def generate(seed: int, train_size: int, held_out_size: int) -> dict[str, list[Example]]:
    """The splits "train", "valid" and "test". A held-out source occurs once in all three."""
    dice = Dice(seed)
    # Drawn first, so that runs on different amounts of training data share their test set.
    held_out: dict[str, Example] = {}
    while len(held_out) < 2 * held_out_size:
        example = sentence(dice)
        held_out[example.source] = example
    train: list[Example] = []
    while len(train) < train_size:
        example = dice.pick(_SET_PHRASES) if dice.chance(_SET_PHRASE_SHARE) else sentence(dice)
        if example.source not in held_out:
            train.append(example)
    examples = list(held_out.values())
    return {"train": train, "valid": examples[0::2], "test": examples[1::2]}
