"""What a new model's folder will say of it, from the run's settings and its corpus."""

from seq2lab.data.prepare import Prepared
from seq2lab.store import Spec
from seq2lab.training.config import Settings


def model_spec(settings: Settings, corpus: Prepared) -> Spec:
    # Spelt in characters, English is several times as long as Chinese, so no one factor suits all corpora.
    ratio = float(corpus.train_target.lengths.sum() / corpus.train_source.lengths.sum())
    return Spec(
        network=settings.network,
        source_lang=settings.corpus.source_lang,
        target_lang=settings.corpus.output_lang,
        bleu_tokenizer=settings.metrics.tokenizer,
        search=settings.search,
        length_factor=min(100.0, round(2 * max(1.0, ratio), 2)),
        synthetic=settings.corpus.synthetic,
    )
