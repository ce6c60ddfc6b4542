"""The words and sentences that the metrics for summaries and captions count, in any script."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import regex

from seq2lab.data.languages import UNSPACED, base_language, is_language
from seq2lab.data.lines import clean
from seq2lab.data.sentences import split_sentences

# In a script without spaces each character is a word, so that no dictionary is needed.
_CHARACTER = rf"[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*"
_RUN = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*"
_WORD = regex.compile(f"{_CHARACTER}|{_RUN}", regex.V1)
_ASCII_WORD = re.compile("[a-z0-9]+")
# As in the Penn Treebank, "t-shirt" and "1,000" are one word each, and "dog's" and "isn't" are two.
_CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))\b"
_BEFORE_A_CLITIC = regex.compile(rf"(?<=\w)(?={_CLITIC})|(?<=\bcan)(?=not\b)")
_WITHIN_A_WORD = r"[-/_.]|(?<=\d)[,:](?=\d)|(?<=\b[dlo])'"
# The COCO evaluation drops stops, commas, dashes and quotation marks. Any other sign is a word.
_SIGN = r"[[\p{S}&%#@*/\\_()\[\]{}§•¿¡]--[`\U00010000-\U0010ffff]]"
_CAPTION_WORD = regex.compile(
    rf"{_CLITIC}|{_CHARACTER}|(?:[#@](?=\p{{L}}))?{_RUN}(?:(?:{_WITHIN_A_WORD}){_RUN})*|{_SIGN}", regex.V1
)
# Soft hyphens and joiners stand within words. Variation selectors only choose a glyph.
_INVISIBLE = regex.compile(r"[\u00ad\u200c\u200d\u2060\p{Variation_Selector}]")

# Corpora and models mark sentences: <t> </t>, <s> </s>, <q>, <n>, <S_SEP>, [X_SEP], [unused2] and so on.
_SENTENCE_MARK = (
    r"</?(?:[stqn]|nl|newline|sent|(?:[sx]_)?sep|\|sep\||[bse]os)>"
    r"|\[(?:(?:[sx]_)?sep|[bse]os|unused\d+)\]|\|\|\|"
)
# These mark a paragraph or a whole text, which may have several sentences.
_OTHER_MARK = r"</?(?:[dp]|eop|br ?/?|pad|start|end|\|endoftext\|)>|\[(?:cls|pad)\]|newline_char|(?-i:\\n)"
_MARK = re.compile(f"{_SENTENCE_MARK}|{_OTHER_MARK}", re.IGNORECASE)
# In tokenised text a stop is a token of its own, and so is a closing quotation mark or bracket after it.
_SPACED_STOP = re.compile(r"(?<= )\.(?= |$)")
_TOKENISED_END = re.compile(r" [.!?](?: (?:[.!?)'”’]|''|-rrb-))*(?= |$)")

# Frequent in English, also in its headlines, and together rare in any other language.
_ENGLISH = frozenset(
    "the of and to for with from that this after about has have been are were will would not "  # noqa: SIM905
    "it its his she they their you who which says said new".split()
)
_ENGLISH_SHARE = 0.05
_ENOUGH_TEXTS = 2000


def unmarked(text: str) -> str:
    return _MARK.sub(" ", text)


def words(text: str) -> list[str]:
    """The lower-cased runs of letters and digits. For ASCII text, those of the original ROUGE."""
    text = unmarked(text)
    return _ASCII_WORD.findall(text.lower()) if text.isascii() else _WORD.findall(_folded(text))


def caption_words(text: str) -> list[str]:
    """The lower-cased words and signs, without punctuation, on which captions are scored."""
    return _CAPTION_WORD.findall(_BEFORE_A_CLITIC.sub(" ", _folded(text).replace("’", "'")))


def ngrams(tokens: Sequence[str], order: int) -> Iterator[tuple[str, ...]]:
    return zip(*(tokens[start:] for start in range(order)), strict=False)


def sentences(text: str, language: str | None = None) -> Iterator[str]:
    """The sentences as the text marks them, or else by its punctuation."""
    marked = [clean(unmarked(part)) for part in re.split(_SENTENCE_MARK, text, flags=re.IGNORECASE)]
    if sum(map(bool, marked)) > 1:
        yield from filter(None, marked)
    else:
        for paragraph in _MARK.split(text):
            yield from _by_punctuation(clean(paragraph), language)


def _by_punctuation(text: str, language: str | None) -> Iterator[str]:
    """The sentences of raw text, or of tokenised text such as `they agreed . she said so .`"""
    if not _SPACED_STOP.search(text):
        yield from split_sentences(text, language or "")
        return
    start, lower_cased = 0, text.islower()
    for end in (*(found.end() for found in _TOKENISED_END.finditer(text)), len(text)):
        if part := text[start:end].strip():
            # Raw text may have a stray spaced stop too. Without capitals, the other stops are abbreviations.
            yield from [part] if lower_cased else split_sentences(part, language or "")
        start = end


def is_english(texts: Iterable[str], language: str | None) -> bool:
    """By the language's code, or where there is none, by the share of common English words."""
    if language and is_language(language):
        return base_language(language) == "en"
    found = [word for text in islice(texts, _ENOUGH_TEXTS) for word in words(text)]
    return sum(word in _ENGLISH for word in found) > _ENGLISH_SHARE * len(found)


def _folded(text: str) -> str:
    # Lower-casing the Turkish İ would leave a second dot on the i.
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).replace("İ", "i").lower()
