"""What training says of a prepared corpus, as lines for the terminal."""

from collections.abc import Sequence

from seq2lab.data.corpora import Corpus
from seq2lab.data.pairs import examples, show_pairs
from seq2lab.data.splits import Splits, describe_dropped, draws_lemmas
from seq2lab.data.tokenizer import SPACE_MARK, Tokenizer, TokenizerSettings


def describe_splits(corpus: Corpus, splits: Splits, cut: dict[str, int]) -> list[str]:
    """`cut` counts, for each split, the sources that were longer than data.max_source_tokens."""
    sizes = [f"{splits.train_size:,} training"]
    for kind, noun in (("valid", "validation"), ("test", "test")):
        counts = " + ".join(f"{len(pairs):,}" for name, pairs in splits.sets.items() if name.startswith(kind))
        sizes.append(f"{counts or 'no'} {noun}{' (held out)' * (kind in splits.held_out)}")
    lines = [*corpus.describe(), f"{'Synthetic pairs' if corpus.synthetic else 'Pairs'}: {', '.join(sizes)}"]
    lines += [
        f"The corpus's own {name} pairs are left out, and are not trained on." for name in splits.unused
    ]
    for name, pairs in splits.sets.items():
        if (count := len(examples((pair[:2] for pair in pairs), name in splits.grouped))) < len(pairs):
            noun = "validation" if name == "valid" else name
            lines.append(f"The {noun} set has {count:,} sources, each scored against all its references.")
    if splits.held_out and draws_lemmas(corpus):
        lines.append("Whole lemmas are held out: training has no form of theirs.")
    if any(cut.values()):
        counts = ", ".join(f"{count:,} in {name}" for name, count in cut.items())
        lines.append(f"Sources cut to data.max_source_tokens={corpus.max_source_tokens}: {counts}")
    if splits.dropped:
        lines.append(describe_dropped(splits.dropped))
    for reason, count in splits.overlap.items():
        lines.append(f"Training pairs {reason.replace(' is in ', ' is also in ')}: {count:,}")
    if splits.equal_words:
        lines.append(
            f"Training words that a corpus with other tags holds out: {splits.equal_words:,}. "
            "If both are of one language, that is a leak, and data.source_lang drops them."
        )
    if splits.held_out and not corpus.drop_overlap:
        lines.append(
            "data.drop_overlap=false is for sets that you give. A drawn set never overlaps with training."
        )
    if corpus.task.reads_text and corpus.overlap_by == "both_sides" and (exception := splits.rule.describe()):
        lines.append(exception)
    return lines


def show_tokens(tokenizers: Sequence[Tokenizer | None], rows: Sequence[Sequence[int]]) -> list[str]:
    """A pair as the model gets it. Where a token may be part of a word, a mark shows the spaces."""

    def spelt(tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        mark = "" if tokenizer.kind == "word" else SPACE_MARK
        return " ".join(label.replace(" ", mark) or "·" for label in tokenizer.labels(ids))

    sides = [spelt(each, ids) if each else "(a picture)" for each, ids in zip(tokenizers, rows, strict=True)]
    return ["The first pair as tokens:", *show_pairs([sides], ("", ""))]


def describe_tokenizers(
    tokenizers: Sequence[Tokenizer | None], settings: TokenizerSettings | None
) -> list[str]:
    """`settings` is None for tokenizers that were not learnt from this corpus.

    The sizes leave out what is added after learning: a mixture's tags, and the mark of NFD.
    """
    sides = zip(("source", "target"), tokenizers, strict=True)
    sizes = {side: len(each) - len(each.tags) - (each.form == "NFD") for side, each in sides if each}
    if settings and settings.shared:
        sizes = {"shared": sizes["source"]}
    origin = settings.name if settings else "the earlier model's"
    lines = [f"Vocabulary ({origin}): " + ", ".join(f"{size:,} {side}" for side, size in sizes.items())]
    asked = settings.vocab_size if settings else None
    for side, size in sizes.items():
        if asked and size != asked:
            fault = "too large for this corpus" if size < asked else "too small for this alphabet"
            lines.append(f"tokenizer.vocab_size={asked} is {fault}: the {side} vocabulary has {size:,}")
    return lines
