"""BLEU and chrF as sacreBLEU computes them, with the tokenizer that suits the target language."""

from collections.abc import Sequence
from functools import lru_cache

import regex
from sacrebleu.metrics import BLEU, CHRF

from seq2lab.core.registry import register
from seq2lab.data.languages import UNSPACED, base_language, is_unsegmented
from seq2lab.errors import UserError, suggest
from seq2lab.metrics.base import Metric, References, Statistics
from seq2lab.metrics.words import caption_words

FEW_WITH_4_GRAMS = 0.05  # the share of examples below which BLEU would depend on a handful of them
# `caption` is our own. sacreBLEU's other tokenizers download a SentencePiece model.
_OFFLINE_TOKENIZERS = ("13a", "caption", "char", "intl", "ja-mecab", "ko-mecab", "none", "zh")
_TOKENIZER_OF_LANGUAGE = {
    **dict.fromkeys(("zh", "yue", "wuu", "lzh", "gan", "hak", "hsn", "nan"), "zh"),
    **dict.fromkeys(("th", "lo", "km", "my", "shn", "mnw", "bo", "dz"), "char"),
    "ja": "ja-mecab",
    "ko": "ko-mecab",
}


def bleu_tokenizer(target_lang: str | None) -> str:
    """sacreBLEU's own choice knows only the exact codes zh, ja and ko, and gives "zh-CN" a BLEU near 0."""
    return _TOKENIZER_OF_LANGUAGE.get(base_language(target_lang), "13a") if target_lang else "13a"


def named_tokenizer(target_lang: str, stored: str) -> str | None:
    """The tokenizer that a model folder has stored, unless it merely follows from the language."""
    return None if stored == bleu_tokenizer(target_lang) else stored


def _tokenizer_of_text(texts: Sequence[str], language: str | None) -> str:
    """The language's tokenizer. Without a language, the script decides."""
    tokenizer = bleu_tokenizer(language)
    if tokenizer != "13a" or not is_unsegmented(texts):
        return tokenizer
    if language:
        raise UserError(
            f"The references have no spaces between their words, and {language!r} is not known as such a "
            "language, so BLEU would be far too low. Give a code such as zh, ja or th (data.target_lang, "
            "evaluate --target-lang), or name a tokenizer such as char (validation.bleu_tokenizer, "
            "--tokenize)."
        )
    scripts = (r"\p{Han}", rf"[[{UNSPACED}]--\p{{Han}}]")
    han, others = (len(regex.findall(script, "".join(texts), regex.V1)) for script in scripts)
    return "zh" if han > 10 * others else "char"


def _sacrebleu(tokenizer: str) -> BLEU:
    # `force` only silences the warning about tokenised text, which `analysis/mix_ups.py` gives.
    if tokenizer != "caption":
        return BLEU(tokenize=tokenizer, force=True)
    metric = BLEU(tokenize="none", lowercase=True, force=True)
    metric.tokenizer = lambda line: " ".join(caption_words(line))
    metric.tokenizer_signature = tokenizer
    return metric


class _SacreMetric(Metric):
    """Uses the two methods through which sacreBLEU's own significance tests get at the statistics."""

    def __init__(self, metric: BLEU | CHRF, references: References) -> None:
        self._metric = metric
        counts = set(map(len, references))
        metric.num_refs = counts.pop() if len(counts) == 1 else -1
        self.signature = str(metric.get_signature())
        self._row = lru_cache(50_000)(self._count)  # systems often agree on an output

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[list[int]]:
        return [self._row(text, *given) for text, given in zip(hypotheses, references, strict=True)]

    def score(self, sums: Statistics) -> float:
        return self._metric._compute_score_from_stats(sums.tolist()).score

    def _count(self, hypothesis: str, *references: str) -> list[int]:
        return self._metric._extract_corpus_statistics([hypothesis], [[text] for text in references])[0]


@register("metric", "bleu")
class Bleu(_SacreMetric):
    """BLEU (Papineni et al. 2002). A row holds both lengths, then the matching and all n-grams by order."""

    label = "BLEU"

    def __init__(
        self, references: References = (), language: str | None = None, tokenizer: str | None = None
    ) -> None:
        texts = [text for each in references for text in each]
        self._tokenizer = tokenizer = tokenizer or _tokenizer_of_text(texts, language)
        self.ignores_form = tokenizer == "caption"
        if tokenizer not in _OFFLINE_TOKENIZERS:
            problem = "would download a model" if tokenizer in BLEU.TOKENIZERS else "is unknown"
            hint = suggest(tokenizer, _OFFLINE_TOKENIZERS)
            raise UserError(f"The BLEU tokenizer {tokenizer!r} {problem}. {hint}")
        try:
            super().__init__(_sacrebleu(tokenizer), references)
        except RuntimeError as error:  # raised by the two MeCab tokenizers
            raise UserError(
                f"The BLEU tokenizer {tokenizer} needs packages that are missing. "
                f'Install them with: pip install "sacrebleu[{tokenizer.removesuffix("-mecab")}]"'
            ) from error
        self._sentence_bleu = BLEU(tokenize="none", effective_order=True)

    def example_score(self, row: Statistics) -> float:
        """Sentence BLEU leaves out the orders that an output is too short for."""
        return self._sentence_bleu._compute_score_from_stats(row.tolist()).score

    def extras(self, sums: Statistics) -> dict[str, float]:
        return {"length_ratio": float(sums[0] / sums[1]) if sums[1] else 0.0}

    def objection(self, references: References) -> str | None:
        tokens = self._metric._preprocess_segment
        long = sum(any(len(tokens(text).split()) >= 4 for text in each) for each in references)
        if long >= FEW_WITH_4_GRAMS * len(references):
            return None
        which = f"all but {long:,} of the references" if long else "the references"
        cause = f"its tokenizer {self._tokenizer} finds fewer than four words in each"
        return f"BLEU gives {which} themselves 0, as {cause}"


@register("metric", "chrfpp", word_order=2)
@register("metric", "chrf")
class Chrf(_SacreMetric):
    """chrF (Popović 2015), the F-score of character n-grams. chrF++ (2017) adds words and their pairs."""

    def __init__(self, references: References = (), word_order: int = 0) -> None:
        self.label = "chrF" + "+" * word_order
        super().__init__(CHRF(word_order=word_order), references)
