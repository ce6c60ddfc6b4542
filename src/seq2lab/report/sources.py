"""A task and its sources as tables and pages show them: a document's start, and a picture's thumbnail."""

import base64
import io
from contextlib import suppress
from pathlib import Path

from PIL import Image

from seq2lab.data.kinds import Task
from seq2lab.data.languages import language_name
from seq2lab.data.pictures import open_picture
from seq2lab.errors import UserError

EXCERPT = 600  # characters


def excerpt(text: str, longest: int = EXCERPT) -> str:
    """The start of `text`, to the end of a word if there is one near."""
    if len(text) <= longest:
        return text
    end = text.rfind(" ", int(0.8 * longest), longest + 1)
    return text[: end if end > 0 else longest] + " …"


def thumbnail(path: Path, size: int) -> Image.Image:
    """The upright picture, within a square of `size` pixels. It has none of the file's metadata."""
    picture = open_picture(path, size)
    picture.thumbnail((size, size))
    return picture


def picture_url(picture: Image.Image, lossless: bool = False) -> str:
    """As JPEG, or as PNG where that is smaller, as it is for drawings."""
    files = {kind: io.BytesIO() for kind in (["png"] if lossless else ["png", "jpeg"])}
    for kind, file in files.items():
        picture.save(file, kind, quality=82)
    return min((data_url(kind, file.getvalue()) for kind, file in files.items()), key=len)


def data_url(kind: str, content: bytes) -> str:
    # As an image, an SVG file can run nothing and fetch nothing.
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def for_a_page(
    source: str, task: Task, picture_size: int | None, key: str = "source", longest: int = EXCERPT
) -> dict[str, str]:
    """Under `key`, the source made short. A picture keeps only its name, since pages are passed on.

    It also has a "picture", if a `picture_size` is given and the file is still there.
    """
    if task.reads_text:
        return {key: excerpt(source, longest) if task.has_long_sources else source}
    shown = {key: Path(source).name}
    if picture_size:
        with suppress(UserError):
            shown["picture"] = picture_url(thumbnail(Path(source), picture_size))
    return shown


def described(task: Task, source_lang: str, target_lang: str) -> dict[str, str]:
    """The "task" is as in "German to English" or "Captions in English". A language may be blank."""
    source, target = language_name(source_lang), language_name(target_lang)
    title = f"{task.title} in {target}" if target else task.title
    if task.reads_text and source and target and (task.translates or source != target):
        title = f"{source} to {target}"
    elif task.translates:  # a mixture may have several languages on either side
        title = task.title + f" from {source}" * bool(source) + f" into {target}" * bool(target)
    return {
        "task": title,
        "source_kind": task.kind,
        "source_noun": task.source_noun,
        "output_noun": task.output_noun,
        "source_lang": source_lang,
        "target_lang": target_lang,
    }
