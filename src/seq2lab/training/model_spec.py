"""What a new model's folder will say of it, from the run's settings and its corpus."""

from dataclasses import replace

from seq2lab.config.schema import Settings
from seq2lab.data.prepare import Prepared
from seq2lab.data.sentences import split_sentences
from seq2lab.metrics.bleu import bleu_tokenizer
from seq2lab.store import Spec

SAMPLED_SOURCES = 1000
# Corpora of sentences have some longer lines too: about a tenth in TED's talks.
MOST_WITH_SEVERAL = 0.2


def model_spec(settings: Settings, corpus: Prepared) -> Spec:
    # Spelt in characters, English is several times as long as Chinese, so no one factor suits all corpora.
    ratio = float(corpus.train_target.lengths.sum() / corpus.train_source.lengths.sum())
    search = settings.search
    if search.split_sentences == "auto":
        search = replace(search, split_sentences=_has_single_sentences(corpus, settings.corpus.source_lang))
    return Spec(
        network=settings.network,
        source_lang=settings.corpus.source_lang,
        target_lang=settings.corpus.output_lang,
        bleu_tokenizer=settings.validation.bleu_tokenizer or bleu_tokenizer(settings.corpus.output_lang),
        search=search,
        length_factor=min(100.0, round(2 * max(1.0, ratio), 2)),
        synthetic=settings.corpus.synthetic,
        metrics=tuple(sorted(settings.task.metrics, key=lambda name: name != settings.select_by)),
        group_references=settings.corpus.group_references,
    )


def _has_single_sentences(corpus: Prepared, language: str) -> bool:
    size = len(corpus.train_source)
    indices = {rank * size // SAMPLED_SOURCES for rank in range(SAMPLED_SOURCES)}
    sources = corpus.source_tokenizer.decode([corpus.train_source[index].tolist() for index in indices])
    several = sum(len(split_sentences(source, language)) > 1 for source in sources)
    return several <= MOST_WITH_SEVERAL * len(sources)
