"""What a new model's folder will say of it, from the run's settings and its corpus."""

from dataclasses import replace

import numpy as np

from seq2lab.config.schema import RunPlan
from seq2lab.data.lines import clean
from seq2lab.data.prepare import Prepared, Sentences
from seq2lab.data.sentences import split_sentences
from seq2lab.data.tokenizer import SourceEncoding
from seq2lab.inference.store import Spec
from seq2lab.metrics.bleu import bleu_tokenizer
from seq2lab.metrics.strings import Unit, error_unit
from seq2lab.models.picture_encoders import PretrainedEncoder
from seq2lab.search.options import SearchSettings
from seq2lab.sources import EXTRA_LENGTH, MAX_OUTPUT_LENGTH, Reader, SourceSpec
from seq2lab.sources.backbone import Backbone

SAMPLED_SOURCES = 1000
# Corpora of sentences have some longer lines too: about a tenth in TED's talks.
MOST_WITH_SEVERAL = 0.2
SHORTEST = 0.25  # the quantile of the training targets that search.min_length=auto asks for


def model_spec(plan: RunPlan, corpus: Prepared, reader: Reader, begun: Spec | None = None) -> Spec:
    """A run that has `begun` keeps its length limit and unit of errors, so that its validations compare."""
    # Spelt in characters, English is several times as long as Chinese, so no one factor suits all corpora.
    ratio = float(corpus.train_target.lengths.sum() / max(1, corpus.train_source.lengths.sum()))
    length_factor = min(100.0, round(2 * max(1.0, ratio), 2))
    limits = plan.corpus.max_source_tokens, getattr(corpus.source_tokenizer, "max_tokens", None)
    source = SourceSpec(plan.task.source, min(filter(None, limits), default=None), plan.corpus.has_tags)
    source = replace(source, tag_sets=_tag_sets(plan))
    if isinstance(reader, Backbone) and (encoder := pretrained_encoder(plan)):
        size = reader.feature_size(encoder.picture_size)
        source = replace(source, backbone=reader.digest, feature_size=size)
    output_length = begun.source.output_length if begun else _output_length(corpus, source, length_factor)
    source_lang, target_lang = plan.corpus.languages
    by_tags = source.tag_sets and not target_lang
    return Spec(
        network=plan.network,
        source_lang=source_lang,
        target_lang=target_lang,
        bleu_tokenizer=plan.validation.bleu_tokenizer or ("" if by_tags else bleu_tokenizer(target_lang)),
        search=_search(plan, corpus),
        length_factor=length_factor,
        synthetic=plan.corpus.synthetic,
        metrics=tuple(sorted(plan.task.metrics, key=lambda name: name != plan.select_by)),
        group_references=plan.corpus.groups(drawn=False),
        grouped_sets=corpus.grouped_digests,
        source=replace(source, output_length=output_length),
        error_unit=begun.error_unit if begun else _error_unit(corpus),
        guided=plan.loss.alignment > 0,
    )


def pretrained_encoder(plan: RunPlan) -> PretrainedEncoder | None:
    """A throw-away copy of the run's encoder, if that names a backbone."""
    encoder = None if plan.corpus.task.reads_text else plan.trial_network.encoder
    return encoder if isinstance(encoder, PretrainedEncoder) else None


def _tag_sets(plan: RunPlan) -> dict[str, tuple[str, str]]:
    """Where two corpora have the same tags, the languages are those of the first."""
    sets: dict[str, tuple[str, str]] = {}
    for member in plan.corpus.members.values():
        sets.setdefault(",".join(member.tags), member.languages)
    return sets if any(sets) else {}


def _output_length(corpus: Prepared, source: SourceSpec, length_factor: float) -> int | None:
    """The tokens that any source is allowed, so that the limit holds every training and validation target."""
    valid = corpus.target_tokenizer.encode([clean(pair.target) for pair in corpus.valid])
    lengths = np.append(corpus.train_target.lengths, list(map(len, valid)))
    if source.task.has_symbols:  # tests of generalisation ask for longer strings than training has
        lengths = 2 * lengths
    elif source.task.translates:  # most need no more than their source's length allows
        assert corpus.source_tokenizer
        valid = SourceEncoding().rows(corpus.source_tokenizer, [clean(pair.source) for pair in corpus.valid])
        source_lengths = np.append(corpus.train_source.lengths, list(map(len, valid)))
        lengths = lengths[(lengths >= length_factor * source_lengths + EXTRA_LENGTH) & (source_lengths > 0)]
    return min(int(lengths.max()), MAX_OUTPUT_LENGTH) if len(lengths) else None


def _error_unit(corpus: Prepared) -> Unit:
    """Tokens, if the model writes whole words or symbols, or if its training targets are phonemes."""
    tokenizer, size = corpus.target_tokenizer, len(corpus.train_target)
    sample = [corpus.train_target[index].tolist() for index in range(0, size, 1 + size // SAMPLED_SOURCES)]
    return "token" if tokenizer.kind == "word" else error_unit(tokenizer.decode(sample))


def _search(plan: RunPlan, corpus: Prepared) -> SearchSettings:
    """With a decision in place of each "auto"."""
    search = plan.search
    if search.split_sentences == "auto":
        splits = plan.corpus.task.translates and _has_single_sentences(corpus, plan.corpus.languages[0])
        search = replace(search, split_sentences=splits)
    if search.min_length == "auto":
        shortest = int(np.quantile(corpus.train_target.lengths, SHORTEST))
        has_room = search.max_length is None or shortest < search.max_length
        search = replace(search, min_length=shortest if has_room else 0)
    return search


def _has_single_sentences(corpus: Prepared, language: str) -> bool:
    assert corpus.source_tokenizer and isinstance(corpus.train_source, Sentences)
    size = len(corpus.train_source)
    indices = {rank * size // SAMPLED_SOURCES for rank in range(SAMPLED_SOURCES)}
    sources = corpus.source_tokenizer.decode([corpus.train_source[index].tolist() for index in indices])
    several = sum(len(split_sentences(source, language)) > 1 for source in sources)
    return several <= MOST_WITH_SEVERAL * len(sources)
