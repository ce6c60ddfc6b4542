"""BLEU and chrF as sacreBLEU computes them, with the tokenizer that suits the target language."""

from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU, CHRF

from seq2lab.data.languages import base_language, is_unsegmented
from seq2lab.data.lines import clean
from seq2lab.errors import UserError, suggest

# sacreBLEU's other tokenizers download a SentencePiece model.
_OFFLINE_TOKENIZERS = ("13a", "char", "intl", "ja-mecab", "ko-mecab", "none", "zh")
_TOKENIZER_OF_LANGUAGE = {
    **dict.fromkeys(("zh", "yue", "wuu", "lzh", "gan", "hak", "hsn", "nan"), "zh"),
    **dict.fromkeys(("th", "lo", "km", "my", "shn", "mnw", "bo", "dz"), "char"),
    "ja": "ja-mecab",
    "ko": "ko-mecab",
}


def bleu_tokenizer(target_lang: str | None) -> str:
    """sacreBLEU's own choice knows only the exact codes zh, ja and ko, and gives "zh-CN" a BLEU near 0."""
    return _TOKENIZER_OF_LANGUAGE.get(base_language(target_lang), "13a") if target_lang else "13a"


@dataclass(frozen=True)
class Scores:
    """Corpus scores from 0 to 100, with the signatures that let others repeat them."""

    bleu: float
    chrf: float
    signature: str
    chrf_signature: str
    length_ratio: float  # hypothesis tokens for each reference token


class Metrics:
    """Scores translations. Make it before training, so that a missing tokenizer stops the run at once."""

    def __init__(self, target_lang: str | None, tokenizer: str | None = None) -> None:
        self._target_lang, self._named = target_lang, bool(tokenizer)
        self.tokenizer = tokenizer or bleu_tokenizer(target_lang)
        if self.tokenizer not in _OFFLINE_TOKENIZERS:
            problem = "would download a model" if self.tokenizer in BLEU.TOKENIZERS else "is unknown"
            raise UserError(
                f"The BLEU tokenizer {self.tokenizer!r} {problem}. "
                + suggest(self.tokenizer, _OFFLINE_TOKENIZERS)
            )
        try:
            # `force` only silences the warning about tokenised text, which `mismatches.py` gives.
            self._bleu = BLEU(tokenize=self.tokenizer, force=True)
        except RuntimeError as error:  # raised by the two MeCab tokenizers
            extra = self.tokenizer.removesuffix("-mecab")
            raise UserError(
                f"The BLEU tokenizer {self.tokenizer} needs packages that are missing. "
                f'Install them with: pip install "sacrebleu[{extra}]"'
            ) from error
        self._chrf = CHRF()

    @classmethod
    def of_model(cls, target_lang: str, stored: str) -> "Metrics":
        """A model folder does not say who chose its tokenizer. The language's own counts as derived."""
        return cls(target_lang, None if stored == bleu_tokenizer(target_lang) else stored)

    def check_references(self, references: Sequence[str]) -> None:
        """Refuse to count whole clauses as words, unless the user named that tokenizer."""
        if self._named or self.tokenizer != "13a" or not is_unsegmented(references):
            return
        cause = f"{self._target_lang!r} is not known as such a language" if self._target_lang else ""
        raise UserError(
            f"The references have no spaces between their words, and {cause or 'no language is given'}, so "
            "BLEU would be far too low. Give a code such as zh, ja or th (data.target_lang, evaluate "
            "--target-lang), or name a tokenizer such as char (validation.bleu_tokenizer, --tokenize)."
        )

    def tokenize(self, text: str) -> str:
        """The tokens that BLEU counts, separated by spaces."""
        return self._bleu.tokenizer(text.rstrip())

    def score(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
        """`references` holds one list for each reference set, each as long as `hypotheses`.

        Beside another reference for the same line, a blank one is none.
        """
        if not hypotheses or not references:
            raise UserError("There is nothing to score. Give at least one translation and its reference.")
        for number, reference_set in enumerate(references, start=1):
            if isinstance(reference_set, str):
                raise TypeError("references must hold one list for each reference set, not strings")
            # sacreBLEU would silently score only the lines that all the sets have.
            if len(reference_set) != len(hypotheses):
                raise UserError(
                    f"There are {len(hypotheses):,} translations but {len(reference_set):,} lines in "
                    f"reference {number}. Each reference needs one line for each translation."
                )
        # sacreBLEU takes None for a missing reference. A blank one would lift the brevity penalty.
        rows = (
            [text if clean(text) else None for text in row] if any(map(clean, row)) else row
            for row in zip(*references, strict=True)
        )
        given = list(zip(*rows, strict=True))
        bleu = self._bleu.corpus_score(hypotheses, given)
        chrf = self._chrf.corpus_score(hypotheses, given)
        return Scores(
            bleu=bleu.score,
            chrf=chrf.score,
            signature=str(self._bleu.get_signature()),
            chrf_signature=str(self._chrf.get_signature()),
            length_ratio=bleu.ratio,
        )
