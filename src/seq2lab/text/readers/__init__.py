"""Sentence pairs from a user's files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from seq2lab.text.lines import read_parallel
from seq2lab.text.pairs import Pair


def corpus_files(path: Path, source_lang: str, target_lang: str) -> list[Path]:
    """The files that `read_pairs` reads."""
    plain = [Path(f"{path}.{language}") for language in (source_lang, target_lang)]
    return [
        Path(f"{file}.gz") if not file.exists() and Path(f"{file}.gz").exists() else file for file in plain
    ]


def read_pairs(
    path: Path,
    source_lang: str,
    target_lang: str,
    columns: Sequence[str | int] | None = None,
    encoding: str = "utf-8",
) -> Iterator[Pair]:
    """The pairs of PREFIX.LANG[.gz]."""
    for line, (source, target) in enumerate(
        read_parallel(corpus_files(path, source_lang, target_lang), encoding), 1
    ):
        yield Pair(source, target, line)
