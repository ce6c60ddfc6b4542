"""A model: a network with its tokenizers and settings."""

import json
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from annotated_types import Interval, MinLen

from seq2lab.data.overlap import set_digest
from seq2lab.data.pretrained_tokenizer import CONFIG, PretrainedTokenizer
from seq2lab.data.tokenizer import Tokenizer
from seq2lab.errors import UserError
from seq2lab.models.build import build_network
from seq2lab.models.picture_encoders import PictureEncoder
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.search.options import SearchSettings
from seq2lab.sources import Reader, Source, SourceSpec
from seq2lab.sources.pictures import PictureSource
from seq2lab.sources.text import TextSource


@dataclass(frozen=True)
class Spec:
    """What spec.json says of a model."""

    network: dict[str, Any]  # for `build_network`
    source_lang: str  # "" if unknown, or if a mixture has several
    target_lang: str
    bleu_tokenizer: str  # "" if it follows the language of a mixture's tags
    search: SearchSettings
    length_factor: Annotated[float, Interval(gt=0, le=100)]  # target tokens allowed for each source token
    synthetic: bool  # trained on generated text
    metrics: Annotated[tuple[str, ...], MinLen(1)] = ("bleu", "chrf")  # the one that chose the model first
    group_references: bool = False  # whether rows with the same source are scored as one example
    source: SourceSpec = field(default_factory=SourceSpec)
    error_unit: Literal["token", "character"] | None = None  # of the error rate; None before format 4
    grouped_sets: tuple[str, ...] = ()  # digests of the run's drawn sets, which are so scored in any case
    guided: bool = False  # trained with guided alignment, so that its default map is the supervised one

    @property
    def pretrained(self) -> str | None:
        """The family, such as "t5", of a network that transformers builds."""
        return self.network.get("pretrained", {}).get("name")

    def groups(self, sources: Iterable[str]) -> bool:
        """Whether the run would score the rows of this set that share a source as one example."""
        return self.group_references or set_digest(sources) in self.grouped_sets


@dataclass(frozen=True)
class Model:
    """A network with all that it needs to read and write text."""

    spec: Spec
    network: Seq2Seq
    source: Source
    target_tokenizer: Tokenizer

    @property
    def reader(self) -> Reader:
        return self.source.reader

    @property
    def source_tokenizer(self) -> Tokenizer:
        """For work that only text allows."""
        if not isinstance(self.reader, Tokenizer):
            raise UserError("This needs a model that reads text, and this one reads pictures.")
        return self.reader

    @property
    def tokenizers(self) -> tuple[Tokenizer | None, Tokenizer]:
        return self.reader if isinstance(self.reader, Tokenizer) else None, self.target_tokenizer

    def with_tags(self, tags: str | Sequence[str]) -> "Model":
        """A mixture's model that puts these tags before every source, and has their corpus's languages."""
        if not (self.spec.source.tag_sets and isinstance(source := copy(self.source), TextSource)):
            self.source.with_tags([], tags)  # refuses them
            return self
        source.tags, spec = source.known_tags(tags), self.spec
        languages = zip(source.languages(source.tags), (spec.source_lang, spec.target_lang), strict=True)
        source_lang, target_lang = (own or shared for own, shared in languages)
        return replace(
            self, spec=replace(spec, source_lang=source_lang, target_lang=target_lang), source=source
        )


def new_model(spec: Spec, reader: Reader, target_tokenizer: Tokenizer) -> Model:
    source: Source
    network: Seq2Seq
    if isinstance(reader, PretrainedTokenizer) and isinstance(target_tokenizer, PretrainedTokenizer):
        from seq2lab.models.pretrained import build_pretrained  # which imports transformers

        config, foreign = json.loads(reader.files[CONFIG]), (reader.foreign, target_tokenizer.foreign)
        start, is_tied = reader.settled["start"], reader.settled["is_tied"]
        network = build_pretrained(spec.network, config, foreign, start, is_tied)
        source = TextSource(reader, spec.length_factor, spec.source)
    elif isinstance(reader, Tokenizer):
        network = build_network(spec.network, len(reader), len(target_tokenizer))
        source = TextSource(reader, spec.length_factor, spec.source)
    else:
        network = build_network(spec.network, spec.source.feature_size or 1, len(target_tokenizer))
        if not isinstance(encoder := network.encoder, PictureEncoder):
            raise UserError("Its sources are pictures, but its encoder reads text.")
        source = PictureSource(spec.source, encoder.picture_size, encoder.grid, reader)
    return Model(spec, network, source, target_tokenizer)
