"""What a request may hold, and its sources as the model reads them."""

import base64
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from seq2lab.data.pictures.files import open_picture
from seq2lab.errors import UserError, suggest
from seq2lab.sources import Source

MAX_REQUESTED_BEAM = 32
FIELDS = ("beam_size", "length_penalty")


class Limits(NamedTuple):
    """Together they bound the server's memory."""

    key: str  # of the list of sources
    sources: int  # in a request
    body_bytes: int
    requests: int  # that are being read, wait, or are being answered


TEXTS = Limits("texts", sources=1000, body_bytes=1_000_000, requests=256)
IMAGES = Limits("images", sources=32, body_bytes=21_000_000, requests=32)
MAX_PICTURE_BYTES = 15_000_000  # for the page; in base64 it fits a request


class Refusal(UserError):
    """A mistake with an HTTP status of its own. Any other UserError is answered with 400."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


@dataclass(frozen=True)
class Question:
    """The body of a request."""

    sources: list[str]  # texts, or pictures in base64
    are_pictures: bool
    options: dict[str, Any]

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
        for key in fields.keys() - {limits.key, *FIELDS}:
            raise UserError(f"A request has no field {key[:40]!r}. {suggest(key[:40], FIELDS)}")
        if len(sources) > limits.sources:
            raise Refusal(413, f"A request may hold {limits.sources:,} {limits.key}. Send several.")
        options = {name: fields[name] for name in FIELDS if fields.get(name) is not None}
        return cls(sources, limits is IMAGES, options)

    @contextmanager
    def items(self, source: Source) -> Iterator[list[str]]:
        """The normalised items. A picture's is a temporary file, whose name the request has no say in."""
        if not self.are_pictures:
            yield source.normalise(self.sources)
            return
        with TemporaryDirectory(prefix="seq2lab-") as folder:
            paths = [Path(folder, f"image-{number}") for number in range(1, len(self.sources) + 1)]
            for number, (path, encoded) in enumerate(zip(paths, self.sources, strict=True), 1):
                path.write_bytes(_picture_file(encoded, f"Image {number}"))
            yield source.normalise(map(str, paths))


def _picture_file(encoded: str, name: str) -> bytes:
    """It is decoded once here, so that a damaged picture fails its own request and not a batch."""
    if encoded.startswith("data:"):
        encoded = encoded.partition(",")[2]
    try:
        file = io.BytesIO(base64.b64decode("".join(encoded.split()), validate=True))
    except ValueError:
        raise UserError(f"{name} is not base64. Send the file's content, not a path or an address.") from None
    file.name = name
    open_picture(file, size=1)
    return file.getvalue()
