"""Scoring a stored model on given lines as its run scored its own sets, with the counts that qualify that."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from seq2lab.data.cache import file_digest
from seq2lab.data.overlap import Fingerprints, overlaps
from seq2lab.data.pairs import Example, Pair, examples
from seq2lab.metrics.bleu import named_tokenizer
from seq2lab.metrics.caveats import BEYOND_LIMIT, CUT
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.strings import Unit
from seq2lab.runs.trained_on import from_parent

if TYPE_CHECKING:  # scoring a file does not wait for torch
    from seq2lab.inference.store import Spec
    from seq2lab.inference.translator import Translation, Translator


def model_scorer(
    spec: "Spec",
    rows: Sequence[Sequence[str]],
    names: Sequence[str],
    *,
    grouped: bool | None = None,
    language: str | None = None,
    tokenizer: str | None = None,
    unit: Unit | None = None,
) -> Scorer:
    """For `rows` of a source and its references. What is None is the model's own."""
    if grouped is None:
        grouped = spec.groups([row[0] for row in rows])
    if not language or spec.bleu_tokenizer == "caption":  # which serves every language
        tokenizer = tokenizer or named_tokenizer(spec.target_lang, spec.bleu_tokenizer)
    language = language or spec.target_lang
    return Scorer(names, examples(rows, grouped), language, tokenizer, unit or spec.error_unit)


def count_limited(
    translator: "Translator", scorer: Scorer, translations: Sequence["Translation"], **options: Any
) -> dict[str, int]:
    """The outputs that the length limit cut, and the references that are beyond it under `options`."""
    pairs = [(source, text) for source, references in scorer.examples.values() for text in references]
    sources, references = zip(*pairs, strict=True)
    return {
        CUT: sum(translations[row].cut for row in scorer.examples),
        BEYOND_LIMIT: sum(translator.beyond_limit(sources, references, **options)),
    }


def count_seen(folders: Collection[Path], translator: "Translator", given: Collection[Example]) -> int:
    """How many of the examples the `translator`, loaded from these `folders`, has trained on."""
    sources = [translator.untagged(example.source) for example in given]
    if not translator.model.spec.source.task.reads_text:  # pictures are known by their content
        sources = [path and file_digest(Path(path)) for path in translator.model.source.normalise(sources)]
    return len(seen_rows(folders, [*map(Pair, sources, (example.references[0] for example in given))]))


def seen_rows(folders: Collection[Path], pairs: Sequence[Pair]) -> frozenset[int]:
    """The indices of the pairs whose two sides one of these runs is known to have trained on."""
    trained_on = np.concatenate([from_parent(str(folder)).hashes for folder in folders])
    fingerprints = Fingerprints(pairs)
    exact, loose = fingerprints.hashes(exact=True), fingerprints.hashes(exact=False)
    seen = (overlaps(exact, trained_on) | overlaps(loose, trained_on)).all(1)
    if not seen.all():  # a source that is its own reference may only have been another's target
        seen &= exact[:, 0] != exact[:, 1]
    return frozenset(np.flatnonzero(seen).tolist())
