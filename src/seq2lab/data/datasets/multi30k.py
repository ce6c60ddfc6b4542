"""Downloading Multi30k (Elliott et al. 2016, 2017): image captions in English, German and French."""

import hashlib
import logging
import ssl
from collections.abc import Iterable
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import certifi

from seq2lab.core.atomic import write_atomically
from seq2lab.data.cache import cache_folder, file_digest, writing_to
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
URL = f"https://raw.githubusercontent.com/multi30k/dataset/{COMMIT}/data/task1/raw"
LANGUAGES = ("en", "de", "fr")
PREFIXES = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
SHA256 = {
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.fr.gz": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
}
TIMEOUT = 15.0  # seconds of silence
_MOST_BYTES = 8 << 20  # over ten times the largest file


def download(languages: Iterable[str]) -> Path:
    """The cache's folder of Multi30k, with the files of these languages present and checked."""
    folder = cache_folder() / "multi30k"
    with writing_to(folder):
        for name in (f"{prefix}.{language}.gz" for language in languages for prefix in PREFIXES.values()):
            if not (folder / name).is_file() or file_digest(folder / name) != SHA256[name]:
                write_atomically(folder / name, _fetch(name))
    return folder


def are_published(files: Iterable[Path]) -> bool:
    """Whether each of these is one of Multi30k's files, byte for byte."""
    return all(path.name in SHA256 and file_digest(path) == SHA256[path.name] for path in files)


def _fetch(name: str) -> bytes:
    log.info(f"Downloading {name} of Multi30k.")
    trusted = ssl.create_default_context()  # the system's authorities, among which a company may put its own
    trusted.load_verify_locations(certifi.where())  # python.org's Python for macOS finds none of those
    try:
        with urlopen(f"{URL}/{name}", timeout=TIMEOUT, context=trusted) as response:
            content = response.read(_MOST_BYTES)
        if hashlib.sha256(content).hexdigest() != SHA256[name]:
            raise HTTPException("what arrived has the wrong checksum")
    except (OSError, HTTPException) as error:
        raise UserError(
            f"Cannot download {URL}/{name}: {getattr(error, 'reason', error)}.\n"
            "Try again, or set data.root to a copy of data/task1/raw from github.com/multi30k/dataset."
        ) from None
    return content
