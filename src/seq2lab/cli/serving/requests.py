"""What a request may hold, and how much work it may ask for."""

import base64
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from seq2lab.data.pictures import check_picture, open_picture
from seq2lab.errors import UserError, suggest
from seq2lab.inference.loaded import Tags
from seq2lab.inference.translator import Translator
from seq2lab.search.stopping import stop_if_unwanted
from seq2lab.settings import check
from seq2lab.sources import Source

FIELDS = ("beam_size", "length_penalty")
PHRASES = {"glossary": dict, "require": list, "ban": list}  # a glossary is never a string, which is a path

MAX_STEPS = 500_000  # of a request's search, summed over its hypotheses
# Decoding a picture cannot be stopped. A JPEG counts less, since it is decoded at a fraction of its size.
MAX_PIXELS, JPEG_SHARE = 40_000_000, 0.1


class Limits(NamedTuple):
    """Together they bound the server's memory."""

    key: str  # of the list of sources
    sources: int  # in a request
    body_bytes: int
    requests: int  # that are being read, wait, or are being answered


TEXTS = Limits("texts", sources=1000, body_bytes=1_000_000, requests=256)
IMAGES = Limits("images", sources=32, body_bytes=21_000_000, requests=32)


class Refusal(UserError):
    """A mistake with an HTTP status of its own. Any other UserError is answered with 400."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


@dataclass(frozen=True)
class Question:
    """The body of a request."""

    texts: list[str]  # as they were sent, with their line breaks
    pictures: list[io.BytesIO]
    options: dict[str, Any]
    phrases: dict[str, Any] = field(default_factory=dict)  # `glossary`, `require` and `ban`
    tags: Tags | None = None

    @classmethod
    def parse(cls, body: bytes, limits: Limits) -> "Question":
        example = f'Send JSON such as {{"{limits.key}": ["..."]}}, in UTF-8.'
        try:
            fields = json.loads(body)
        except (ValueError, RecursionError):
            raise UserError(f"The request is not JSON. {example}") from None
        sources = fields.get(limits.key) if isinstance(fields, dict) else None
        if not (isinstance(sources, list) and all(isinstance(source, str) for source in sources)):
            raise UserError(f"This model reads a list of {limits.key}, each a string. {example}")
        names = [*FIELDS, *PHRASES, "tags"]
        for key in fields.keys() - {limits.key, *names}:
            raise UserError(f"A request has no field {key[:40]!r}. {suggest(key[:40], names)}")
        if len(sources) > limits.sources:
            raise Refusal(413, f"A request may hold {limits.sources:,} {limits.key}. Send several.")
        options = {name: fields[name] for name in FIELDS if fields.get(name) is not None}
        phrases = {name: fields[name] for name in PHRASES if fields.get(name) is not None}
        if not all(isinstance(given, PHRASES[name]) for name, given in phrases.items()):
            raise UserError(
                'Send phrases as "glossary": {"term": "translation"} or "ban": [["of text 1"], []].'
            )
        tags = check(fields.get("tags"), str | list[str] | None, "tags")
        if limits.key == "texts":
            return cls(sources, [], options, phrases, tags)
        pictures = [_picture_file(each, f"Image {n}") for n, each in enumerate(sources, 1)]
        return cls([], pictures, options, phrases, tags)

    def __len__(self) -> int:
        return len(self.texts) + len(self.pictures)

    def work(self, translator: Translator, beam_size: int) -> float:
        """Its share of what a request may ask for. More than that is refused, before the model is used."""
        pixels = sum(map(_pixels, self.pictures))
        if pixels > MAX_PIXELS:
            limits = f"{MAX_PIXELS / 1e6:g} megapixels, or {MAX_PIXELS / JPEG_SHARE / 1e6:g} in JPEGs"
            raise Refusal(413, f"A request may hold {limits}. Send fewer or smaller pictures.")
        translator.model.source.normalise(self.texts)  # which refuses a text by its number
        glossary = translator.glossary(self.phrases.get("glossary"))
        asked = translator.phrases(len(self), self.phrases.get("require"), self.phrases.get("ban"))
        steps = 0.0
        for text, (required, banned) in zip(self.texts, asked, strict=False):
            rows = translator.encode(units(translator, text))
            # Phrases make a step dearer, and each required one is tried in each of several sentences.
            characters = sum(map(len, [*required, *banned, *glossary.translations(text)]))
            passes = (1 + characters / 100) * (2 + len(required) if required and len(rows) > 1 else 1)
            steps += passes * beam_size * sum(_steps(translator.model.source, row) for row in rows)
            if steps > MAX_STEPS:
                raise Refusal(
                    413,
                    f"The search would take more than a request's limit of {MAX_STEPS:,} steps. Send less "
                    "text, end long sentences with a full stop or a line break, or use a smaller beam.",
                )
        return max(pixels / MAX_PIXELS, steps / MAX_STEPS, len(self.pictures) / IMAGES.sources)

    @contextmanager
    def items(self) -> Iterator[list[str]]:
        """What the model reads. A picture's item is a temporary file, which the request cannot name."""
        if not self.pictures:
            yield self.texts
            return
        with TemporaryDirectory(prefix="seq2lab-") as folder:
            paths = [Path(folder, f"image-{number}") for number in range(1, len(self.pictures) + 1)]
            for path, file in zip(paths, self.pictures, strict=True):
                stop_if_unwanted()
                open_picture(file, size=1)  # so that a damaged picture fails its own request, and not a batch
                path.write_bytes(file.getvalue())
            yield list(map(str, paths))


def units(translator: Translator, item: str) -> list[str]:
    """The normalised parts of `item` that the model reads one at a time."""
    if translator.model.spec.search.split_sentences:
        return translator.sentences(item)
    return translator.model.source.normalise([item])


def _steps(source: Source, row: Any) -> float:
    """An estimate for one hypothesis. Attending to 100 tokens costs about as much as the rest of a step."""
    tokens = source.cost(row)
    return (10 + min(tokens, source.output_limit(row))) * (1 + tokens / 100)


def _pixels(file: io.BytesIO) -> float:
    header = check_picture(file)
    return header.width * header.height * (JPEG_SHARE if header.format in ("JPEG", "MPO") else 1)


def _picture_file(encoded: str, name: str) -> io.BytesIO:
    if encoded.startswith("data:"):
        encoded = encoded.partition(",")[2]
    try:
        file = io.BytesIO(base64.b64decode("".join(encoded.split()), validate=True))
    except ValueError:
        raise UserError(f"{name} is not base64. Send the file's content, not a path or an address.") from None
    file.name = name
    return file
