"""A phrase in both languages at once, and how it is spelt as a finished pair of sentences."""

from dataclasses import dataclass

from seq2lab.data.datasets.phrasebook.morphology import starts_with_vowel

Links = tuple[tuple[int, int], ...]

_ELIDING = {"le", "la", "de", "je", "ne", "que", "ce"}
_IL = ("il", "ils")  # the only words before which "si" elides
_CONTRACTIONS = {("à", "le"): "au", ("à", "les"): "aux", ("de", "le"): "du", ("de", "les"): "des"}


@dataclass(frozen=True)
class Example:
    """A sentence pair. A link (i, j) joins `source.split()[i]` to `target.split()[j]`."""

    source: str
    target: str
    links: Links
    content_links: Links  # those of nouns, names, adjectives, adverbs and verbs other than "be" and "do"


@dataclass(slots=True, eq=False)
class English:
    """One occurrence of a word. It equals only itself, so links hold however the words are ordered."""

    text: str
    content: bool = False


# A French word, and the English words that it translates.
French = tuple[str, tuple[English, ...]]


@dataclass(slots=True)
class Phrase:
    """The words of both languages, each in its own order."""

    english: list[English]
    french: list[French]

    def __add__(self, other: "Phrase") -> "Phrase":
        return Phrase(self.english + other.english, self.french + other.french)


def linked(english: str, french: str, *, content: bool = False) -> Phrase:
    """Words that translate one another as a whole. Either side may be several words, or none."""
    words = [English(text, content) for text in english.split()]
    origin = tuple(words)
    return Phrase(words, [(text, origin) for text in french.split()])


def spell(sentence: Phrase, mark: str) -> Example:
    """The finished pair, ending in `mark`: a full stop or a question mark."""
    french = _contract(sentence.french)
    index = {word: i for i, word in enumerate(sentence.english)}
    links = sorted([(index[word], j) for j, (_, origin) in enumerate(french) for word in origin])
    source = " ".join([word.text for word in sentence.english]) + mark
    target = " ".join([text for text, _ in french]) + (mark if mark == "." else " " + mark)
    content_links = [link for link in links if sentence.english[link[0]].content]
    source, target = (text[0].upper() + text[1:] for text in (source, target))
    return Example(source, target, tuple(links), tuple(content_links))


def _contract(words: list[French]) -> list[French]:
    """Elide ("l'homme") and contract ("du"). From the right, so that "de l'eau" never becomes "du eau"."""
    done = [words[-1]]
    for text, origin in words[-2::-1]:
        following, following_origin = done[-1]
        if (text in _ELIDING and starts_with_vowel(following)) or (text == "si" and following in _IL):
            joined = f"{text[:-1]}'{following}"
        elif (text, following) in _CONTRACTIONS:
            joined = _CONTRACTIONS[text, following]
        else:
            done.append((text, origin))
            continue
        done[-1] = (joined, tuple(dict.fromkeys(origin + following_origin)))
    return done[::-1]
