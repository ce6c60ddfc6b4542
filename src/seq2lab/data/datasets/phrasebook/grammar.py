"""Statements, questions and chains of clauses. A clause has a subject and a verb that agrees with it."""

from seq2lab.data.datasets.dice import Dice
from seq2lab.data.datasets.phrasebook import lexicon
from seq2lab.data.datasets.phrasebook.lexicon import THIRD_SINGULAR, Kinds, Verb
from seq2lab.data.datasets.phrasebook.morphology import english_ing, english_s
from seq2lab.data.datasets.phrasebook.nouns import Nominal, adjectives_for, name, noun_phrase, pronoun
from seq2lab.data.datasets.phrasebook.phrase import English, Example, Phrase, linked, spell

MAX_WORDS = 40

# Verbs that a visitor tries first come up more often.
_FAVOURITES = ("eat", "have", "like", "see", "want")
_VERBS = lexicon.VERBS + 2 * tuple(verb for verb in lexicon.VERBS if verb.english in _FAVOURITES)
_TRANSITIVE = [verb for verb in _VERBS if verb.objects and verb.prepositions == ("", "")]
_VERBS_FOR_WHAT = [verb for verb in _TRANSITIVE if set(verb.objects).isdisjoint(lexicon.PEOPLE)]
_SOUGHT = (*lexicon.PLACES, *lexicon.LIVING, *lexicon.PORTABLE, "vehicle")
_ENGLISH_BE = ("am", "are", "is", "are", "are", "are")
_DESCRIBED = (*lexicon.LIVING, *lexicon.GOODS, *lexicon.EDIBLE, *lexicon.PLACES, "drink")
_MOVABLE = (*lexicon.LIVING, *lexicon.PORTABLE)


def sentence(dice: Dice) -> Example:
    """Most sentences are short, which keeps training cheap; the rest spread over all lengths."""
    if dice.chance(0.35):
        return spell(_chain(dice, at_least=dice.pick(range(9, MAX_WORDS - 3))), ".")
    if dice.chance(0.3):
        return spell(_question(dice), "?")
    return spell(_statement(dice), ".")


def _statement(dice: Dice) -> Phrase:
    if dice.chance(0.08):
        return existence(dice) if dice.chance(0.5) else identification(dice)
    if dice.chance(0.05):
        speaker = subject(dice, lexicon.PEOPLE)
        report = conjugated(speaker, dice.pick(lexicon.REPORTING_VERBS), linked("", ""))
        return report + linked("that", "que") + _clause(dice, question=False)
    return _clause(dice, question=False)


def _clause(dice: Dice, *, question: bool) -> Phrase:
    if dice.chance(0.25):
        build = description if dice.chance(0.7) else location
        return build(dice, question=question)
    verb = dice.pick(_VERBS)
    return action(dice, actor(dice, verb), verb, question=question)


def _question(dice: Dice) -> Phrase:
    if dice.chance(0.2):
        sought = noun_phrase(dice, _SOUGHT, definite=1)
        verb = linked("are", "sont") if sought.plural else linked("is", "est")
        return linked("where", "où") + verb + sought.phrase
    if dice.chance(0.1):
        who = Nominal(linked("who", "qui"), "adult", lexicon.THIRD_SINGULAR, feminine=False)
        return action(dice, who, dice.pick(_VERBS))
    asking = linked("", "est-ce que")
    if dice.chance(0.12):
        act = dice.pick(_VERBS_FOR_WHAT)
        clause = conjugated(subject(dice, act.subjects), act, linked("", ""), question=True)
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


def subject(dice: Dice, kinds: Kinds, *, sides: tuple[bool, ...] = (False, True)) -> Nominal:
    if dice.chance(0.4):
        return name(dice) if dice.chance(0.2) else pronoun(dice)
    return noun_phrase(dice, kinds, definite=1, sides=sides)


def actor(dice: Dice, verb: Verb) -> Nominal:
    """A subject for the verb, now and then an indefinite one or one with a relative clause."""
    if dice.chance(0.08):
        return noun_phrase(dice, verb.subjects, definite=0.1, countable=False)
    if dice.chance(0.06):
        head = noun_phrase(dice, ("adult",), definite=1)
        other = dice.pick([entry for entry in lexicon.VERBS if entry is not verb])
        relative = action(dice, head._replace(phrase=linked("who", "qui")), other)
        return head._replace(phrase=head.phrase + relative)
    return subject(dice, verb.subjects)


def action(dice: Dice, doer: Nominal, verb: Verb, *, question: bool = False) -> Phrase:
    """A clause such as "the cat does not eat the apple", or in English question order "does the cat ..."."""
    progressive = not verb.stative and dice.chance(0.15)
    adverb = _adverb(dice, habitual=not (verb.stative or progressive), question=question)
    negated = bool(adverb.french) and adverb.french[0][0] == "ne"
    rest = _complements(dice, verb, negated)
    if progressive and dice.chance(0.2):
        rest += linked(*dice.pick(lexicon.TIME_ADVERBS), content=True)
    return conjugated(doer, verb, adverb, question=question, progressive=progressive) + rest


def conjugated(
    doer: Nominal, verb: Verb, adverb: Phrase, *, question: bool = False, progressive: bool = False
) -> Phrase:
    """The subject and the verb, with the auxiliary that English needs and French does without."""
    third = doer.person == THIRD_SINGULAR
    if verb is lexicon.BE:
        auxiliary, main = [English(_ENGLISH_BE[doer.person])], []
    elif progressive:
        auxiliary, main = [English(_ENGLISH_BE[doer.person])], [English(english_ing(verb.english), True)]
    elif question or (adverb.english and adverb.english[0].text == "not"):
        auxiliary, main = [English("does" if third else "do")], [English(verb.english, True)]
    else:
        auxiliary, main = [], [English(english_s(verb.english) if third else verb.english, True)]
    start = auxiliary + doer.phrase.english if question else doer.phrase.english + auxiliary
    finite = (verb.conjugate(doer.person), (*auxiliary, *main))
    # The last French word of the adverb follows the verb: "mange souvent", "ne mange pas".
    french = [*doer.phrase.french, *adverb.french[:-1], finite, *adverb.french[-1:]]
    return Phrase(start + adverb.english + main, french)


def _adverb(dice: Dice, *, habitual: bool, question: bool) -> Phrase:
    if not question and dice.chance(0.2):
        return linked("never", "ne jamais") if habitual and dice.chance(0.2) else linked("not", "ne pas")
    if habitual and dice.chance(0.12):
        return linked(*dice.pick(lexicon.FREQUENCY_ADVERBS), content=True)
    return linked("", "")


def _complements(dice: Dice, verb: Verb, negated: bool) -> Phrase:
    rest = linked(*verb.prepositions)
    if verb.objects:
        negated = negated and not rest.french  # only a direct object shows it
        thing = noun_phrase(dice, verb.objects, definite=verb.definite, negated=negated, liked=verb.liking)
        rest += thing.phrase
    elif dice.chance(0.15):
        manners = lexicon.MANNER_ADVERBS[-1:] if verb.english == "sleep" else lexicon.MANNER_ADVERBS
        rest += linked(*dice.pick(manners), content=True)
    if verb.recipient:
        person = name(dice) if dice.chance(0.2) else noun_phrase(dice, lexicon.PEOPLE, definite=0.8)
        rest += linked("to", "à") + person.phrase
    if verb.settings and dice.chance(0.35 if verb.objects else 0.7):
        rest += setting(dice, verb.settings)
    return rest


def setting(dice: Dice, kinds: Kinds) -> Phrase:
    """Where or with whom: "near the station"."""
    place = noun_phrase(dice, kinds, definite=0.85, countable=False)
    return linked(*dice.pick(lexicon.PREPOSITIONS[place.kind])) + place.phrase


def description(dice: Dice, *, question: bool = False) -> Phrase:
    """A clause such as "the houses are very old"."""
    # The subject's own adjective is of the other class, which spares us "the black cat is white".
    before = dice.chance(0.4)
    topic = subject(dice, _DESCRIBED, sides=(not before,))
    adjective = dice.pick(adjectives_for(topic.kind, before) or adjectives_for("adult", before))
    clause = _being(dice, topic, question)
    if adjective.gradable and dice.chance(0.25):
        clause += linked("very", "très", content=True)
    form = adjective.french(feminine=topic.feminine, plural=topic.plural)
    return clause + linked(adjective.english, form, content=True)


def location(dice: Dice, *, question: bool = False) -> Phrase:
    """A clause such as "my keys are on the table"."""
    topic = subject(dice, _MOVABLE)
    return _being(dice, topic, question) + _whereabouts(dice, topic)


def existence(dice: Dice) -> Phrase:
    """A clause such as "there is a cat in the garden"."""
    thing = noun_phrase(dice, ("animal", "adult", "child", *lexicon.PORTABLE), definite=0)
    there = linked("there are" if thing.plural else "there is", "il y a")
    return there + thing.phrase + _whereabouts(dice, thing)


def identification(dice: Dice) -> Phrase:
    """A clause such as "this is not my hat". Unlike other verbs, "être" keeps "un" when negated."""
    thing = noun_phrase(dice, (*lexicon.GOODS, "animal", "home", "venue"), definite=0.3, countable=False)
    this = Nominal(linked(dice.pick(("this", "it")), "ce"), thing.kind, THIRD_SINGULAR, feminine=False)
    return _being(dice, this, question=False) + thing.phrase


def _being(dice: Dice, topic: Nominal, question: bool) -> Phrase:
    return conjugated(topic, lexicon.BE, _adverb(dice, habitual=False, question=question), question=question)


def _whereabouts(dice: Dice, thing: Nominal) -> Phrase:
    return setting(dice, lexicon.PLACES if thing.kind in lexicon.PEOPLE else (*lexicon.PLACES, "furniture"))
