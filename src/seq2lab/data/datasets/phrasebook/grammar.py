"""Sentences: statements, questions, and chains of clauses up to the longest length."""

from seq2lab.data.datasets.dice import Dice
from seq2lab.data.datasets.phrasebook import clauses, lexicon
from seq2lab.data.datasets.phrasebook.nouns import Nominal, noun_phrase
from seq2lab.data.datasets.phrasebook.phrase import Example, Phrase, linked, spell

MAX_WORDS = 40

# Verbs that a visitor tries first come up more often.
_FAVOURITES = ("eat", "have", "like", "see", "want")
_VERBS = lexicon.VERBS + 2 * tuple(verb for verb in lexicon.VERBS if verb.english in _FAVOURITES)
_VERBS_FOR_WHAT = tuple(
    verb
    for verb in _VERBS
    if verb.objects and verb.prepositions == ("", "") and not set(verb.objects) & set(lexicon.PEOPLE)
)
_SOUGHT = (*lexicon.PLACES, *lexicon.LIVING, *lexicon.PORTABLE, "vehicle")


def sentence(dice: Dice) -> Example:
    """Most sentences are short, which keeps training cheap; the rest spread over all lengths."""
    if dice.chance(0.35):
        return spell(_chain(dice, at_least=dice.pick(range(9, MAX_WORDS - 3))), ".")
    if dice.chance(0.3):
        return spell(_question(dice), "?")
    return spell(_statement(dice), ".")


def _statement(dice: Dice) -> Phrase:
    if dice.chance(0.08):
        return clauses.existence(dice) if dice.chance(0.5) else clauses.identification(dice)
    if dice.chance(0.05):
        speaker = clauses.subject(dice, lexicon.PEOPLE)
        report = clauses.conjugated(speaker, dice.pick(lexicon.REPORTING_VERBS), linked("", ""))
        return report + linked("that", "que") + _clause(dice, question=False)
    return _clause(dice, question=False)


def _clause(dice: Dice, *, question: bool) -> Phrase:
    if dice.chance(0.25):
        build = clauses.description if dice.chance(0.7) else clauses.location
        return build(dice, question=question)
    verb = dice.pick(_VERBS)
    return clauses.action(dice, clauses.actor(dice, verb), verb, question=question)


def _question(dice: Dice) -> Phrase:
    if dice.chance(0.2):
        sought = noun_phrase(dice, _SOUGHT, definite=1)
        verb = linked("are", "sont") if sought.plural else linked("is", "est")
        return linked("where", "où") + verb + sought.phrase
    if dice.chance(0.1):
        who = Nominal(linked("who", "qui"), "adult", lexicon.THIRD_SINGULAR, feminine=False)
        return clauses.action(dice, who, dice.pick(_VERBS))
    asking = linked("", "est-ce que")
    if dice.chance(0.12):
        act = dice.pick(_VERBS_FOR_WHAT)
        clause = clauses.conjugated(clauses.subject(dice, act.subjects), act, linked("", ""), question=True)
        return linked("what", "que") + asking + clause
    if dice.chance(0.2):
        asking = linked("why", "pourquoi") + asking
    return asking + _clause(dice, question=True)


def _chain(dice: Dice, at_least: int) -> Phrase:
    """Clauses joined by conjunctions, never the same one twice running."""
    chain, previous = _statement(dice), None
    while len(chain.english) < at_least:
        conjunction = dice.pick([entry for entry in lexicon.CONJUNCTIONS if entry != previous])
        longer = chain + linked(*conjunction) + _statement(dice)
        if len(longer.english) <= MAX_WORDS:
            chain, previous = longer, conjunction
    return chain
