"""How English and French words inflect. Forms that follow no rule are spelt out in the lexicon."""

# These begin with an "h aspiré", which counts as a consonant: "le hibou", but "l'homme".
_ASPIRATED = ("hibou", "hérisson")
_BEFORE_VOWEL = {
    "ce": "cet",
    "ma": "mon",
    "ta": "ton",
    "sa": "son",
    "beau": "bel",
    "nouveau": "nouvel",
    "vieux": "vieil",
}
_ENGLISH_IRREGULAR = {"have": "has", "man": "men", "woman": "women", "child": "children", "mouse": "mice"}
_ENGLISH_DOUBLING = ("run", "swim")


def english_s(word: str) -> str:
    """The plural of a noun, or the third person singular of a verb."""
    if word in _ENGLISH_IRREGULAR:
        return _ENGLISH_IRREGULAR[word]
    if word.endswith(("s", "x", "ch", "sh", "go", "to")):
        return word + "es"
    if word.endswith("y") and word[-2] not in "aeiou":
        return word[:-1] + "ies"
    return word + "s"


def english_ing(verb: str) -> str:
    return verb + verb[-1] + "ing" if verb in _ENGLISH_DOUBLING else verb.removesuffix("e") + "ing"


def starts_with_vowel(french: str) -> bool:
    return french[0] in "aeiouhéèêœAEIOU" and not french.startswith(_ASPIRATED)


def liaison_form(french: str, following: str) -> str:
    """The form that a determiner or an adjective takes before the next word: "cet hôtel", "bel oiseau"."""
    return _BEFORE_VOWEL[french] if french in _BEFORE_VOWEL and starts_with_vowel(following) else french


def french_plural(word: str) -> str:
    if word.endswith(("s", "x")):
        return word
    if word.endswith("al"):
        return word[:-2] + "aux"
    return word + ("x" if word.endswith(("eau", "hibou")) else "s")


def french_present(infinitive: str) -> tuple[str, ...]:
    """The six persons of a regular verb in -er."""
    stem = infinitive.removesuffix("er")
    we = "eons" if stem.endswith("g") else "ons"
    return tuple(stem + ending for ending in ("e", "es", "e", we, "ez", "ent"))
