"""Noun phrases: determiners, agreement and the place of adjectives."""

from functools import cache
from typing import NamedTuple

from seq2lab.data.datasets.dice import Dice
from seq2lab.data.datasets.phrasebook import lexicon
from seq2lab.data.datasets.phrasebook.lexicon import THIRD_PLURAL, THIRD_SINGULAR, Adjective, Kinds, Noun
from seq2lab.data.datasets.phrasebook.morphology import english_s, french_plural, liaison_form
from seq2lab.data.datasets.phrasebook.phrase import English, Phrase, linked

_AGES = ("old", "young", "new", "little")


class Nominal(NamedTuple):
    """A noun phrase, with what verbs and adjectives need in order to agree with it."""

    phrase: Phrase
    kind: str
    person: int
    feminine: bool

    @property
    def plural(self) -> bool:
        return self.person > THIRD_SINGULAR


@cache
def nouns_of(kinds: Kinds) -> list[Noun]:
    return [noun for noun in lexicon.NOUNS if noun.kind in kinds]


@cache
def adjectives_for(kind: str, before: bool) -> list[Adjective]:
    return [entry for entry in lexicon.ADJECTIVES if kind in entry.kinds and entry.before == before]


def pronoun(dice: Dice) -> Nominal:
    english, french, person = dice.pick(lexicon.PRONOUNS)
    return Nominal(linked(english, french), "adult", person, feminine=english == "she")


def name(dice: Dice) -> Nominal:
    text, feminine = dice.pick(lexicon.NAMES)
    return Nominal(linked(text, text, content=True), "adult", THIRD_SINGULAR, feminine)


def noun_phrase(
    dice: Dice,
    kinds: Kinds,
    *,
    definite: float,
    countable: bool = True,
    negated: bool = False,
    liked: bool = False,
    sides: tuple[bool, ...] = (False, True),
) -> Nominal:
    """A noun of one of `kinds`, with its determiner and up to two adjectives.

    `definite` is the chance of "the", "this" or a possessive, and `countable` allows a plural. `negated`
    and `liked` say that it is the direct object of a negated verb, or of a verb of liking. `sides` are
    the values of `Adjective.before` that may be used, innermost first.
    """
    noun = dice.pick(nouns_of(kinds))
    is_definite = dice.chance(definite) or (noun.kind in lexicon.FAMILY and definite > 0)
    has_plural = countable and noun.kind not in (*lexicon.UNCOUNTABLE, *lexicon.PLACES, "parent")
    plural = has_plural and (dice.chance(0.25) or (liked and not is_definite))
    head = _described(dice, noun, plural, sides)
    if is_definite:
        determiner = _definite(dice, noun, plural, head)
    elif liked:
        determiner = linked("", _agree(lexicon.THE, noun, plural))
    elif plural and dice.chance(0.3):
        determiner = linked(*dice.pick(lexicon.NUMBERS))
    else:
        determiner = _indefinite(noun, plural, head, negated)
    return Nominal(determiner + head, noun.kind, THIRD_PLURAL if plural else THIRD_SINGULAR, noun.feminine)


def _described(dice: Dice, noun: Noun, plural: bool, sides: tuple[bool, ...]) -> Phrase:
    """The noun among its adjectives: "small black cat" is "petit chat noir"."""
    french = french_plural(noun.french) if plural else noun.french
    head = linked(english_s(noun.english) if plural else noun.english, french, content=True)
    opinion = False
    for before in sides:
        if not (dice.chance(0.22 if before else 0.3) and (options := adjectives_for(noun.kind, before))):
            continue
        adjective = dice.pick(options)
        form = adjective.french(feminine=noun.feminine, plural=plural)
        if before and not plural:
            form = liaison_form(form, following=french)
        word = English(adjective.english, content=True)
        # English puts age after an opinion but before a colour: "sad old cat", "old black cat".
        head.english.insert(1 if opinion and adjective.english in _AGES else 0, word)
        head.french.insert(0 if before else 1, (form, (word,)))
        opinion = adjective.gradable
    return head


def _agree(determiner: tuple[str, str, str, str], noun: Noun, plural: bool) -> str:
    _, masculine, feminine, many = determiner
    return many if plural else feminine if noun.feminine else masculine


def _definite(dice: Dice, noun: Noun, plural: bool, head: Phrase) -> Phrase:
    if noun.kind in lexicon.FAMILY or (noun.kind in lexicon.OWNABLE and dice.chance(0.3)):
        determiner = dice.pick(lexicon.POSSESSIVES)
    else:
        determiner = lexicon.THIS if dice.chance(0.15) else lexicon.THE
    english = "these" if plural and determiner is lexicon.THIS else determiner[0]
    return linked(english, liaison_form(_agree(determiner, noun, plural), following=head.french[0][0]))


def _indefinite(noun: Noun, plural: bool, head: Phrase, negated: bool) -> Phrase:
    if plural:
        # "des chats", but "de petits chats"
        adjective_first = head.french[0][0] != french_plural(noun.french)
        english, french = "", "de" if adjective_first else "des"
    elif noun.kind in lexicon.UNCOUNTABLE:
        english, french = "", "de " + _agree(lexicon.THE, noun, plural)
    else:
        english = "an" if head.english[0].text[0] in "aeiou" else "a"
        french = "une" if noun.feminine else "un"
    return linked(english, "de" if negated else french)
