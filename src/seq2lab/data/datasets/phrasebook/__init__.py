"""A synthetic English to French corpus with known word links, made by a small grammar.

Each English sentence has exactly one translation, so a perfect score is possible. To that end all is in
the present tense, "you" is always "tu", and "I", "you", "we" and "they" are masculine.
"""

from seq2lab.data.datasets.dice import Dice
from seq2lab.data.datasets.phrasebook.grammar import sentence
from seq2lab.data.datasets.phrasebook.phrase import Example


def _example(source: str, target: str, links: str) -> Example:
    """`links` holds "i-j" for each link, or "i=j" for that of a content word."""
    pairs = {(int(link[0]), int(link[2])): link[1] for link in links.split()}
    return Example(source, target, tuple(pairs), tuple(pair for pair in pairs if pairs[pair] == "="))


# Set phrases, which no grammar rule translates.
GREETING = _example("How are you?", "Comment vas-tu ?", "0-0 1-1 2-1")
EVERYDAY = (
    _example("Good morning!", "Bonjour !", "0-0 1-0"),
    _example("Good evening!", "Bonsoir !", "0-0 1-0"),
    _example("Good night!", "Bonne nuit !", "0=0 1=1"),
    _example("Thank you.", "Merci.", "0-0 1-0"),
    _example("Thank you very much.", "Merci beaucoup.", "0-0 1-0 2-1 3-1"),
    _example("You are welcome.", "De rien.", "2-0 2-1"),
    _example("See you tomorrow!", "À demain !", "0-0 1-0 2=1"),
    _example("Excuse me.", "Excuse-moi.", "0=0 1-0"),
    _example("I am fine.", "Je vais bien.", "0-0 1-1 2=2"),
    _example("I am sorry.", "Je suis désolé.", "0-0 1-1 2=2"),
    _example("I am hungry.", "J'ai faim.", "0-0 1-0 2=1"),
    _example("I love you.", "Je t'aime.", "0-0 1=1 2-1"),
    _example("I do not know.", "Je ne sais pas.", "0-0 1-2 2-1 2-3 3=2"),
    _example("What is your name?", "Comment t'appelles-tu ?", "0-0 2-1 3-1"),
    _example("What time is it?", "Quelle heure est-il ?", "0-0 1=1 2-2 3-2"),
    _example("Do you speak French?", "Est-ce que tu parles français ?", "1-2 2=3 3=4"),
)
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
