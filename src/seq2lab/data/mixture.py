"""`data=mixture`: several corpora of `data=files` for one model, each with its tags and its weight."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from seq2lab.data.compression import user_path
from seq2lab.data.corpora import PATH_SETTINGS, Corpus, Files, Grouping, Language, is_file
from seq2lab.data.pairs import Pair
from seq2lab.errors import UserError
from seq2lab.settings import Positive, construct

_NAME = re.compile(r"[\w-]+")  # of a corpus or a tag. It becomes part of a key, or of a list with commas
_OF_THE_MODEL = ("max_source_tokens", "source_prefix", "unicode")
_EXAMPLE = "For example: data.corpora.news.train=news.tsv data.corpora.talks.train=talks.tsv"


def _as_list(tags: Any) -> Any:
    if isinstance(tags, str):
        return tags.split(",")
    return tags if isinstance(tags, list | tuple) else [] if tags is None else [tags]


@dataclass(frozen=True, kw_only=True)
class Member(Files):
    """One corpus of a mixture. Nothing is drawn from a `synthetic` one, though it may be given sets."""

    valid: str | Literal[False] | None = None  # type: ignore[assignment]
    tags: Annotated[tuple[Language, ...], BeforeValidator(_as_list)] = ()  # type: ignore[misc]
    weight: Positive = 1.0
    synthetic: bool = False  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        if odd := [tag for tag in self.tags if not _NAME.fullmatch(tag)]:
            raise UserError(f"data.tags cannot hold {odd[0]!r}. Use letters, digits, - and _.")
        if isinstance(self.test, list) and len(self.test) > 1:
            raise UserError("data.test names several sets. Give one, and score the others with evaluate.")
        if self.synthetic and self.held_out_size:
            raise UserError("A synthetic corpus is never held out. Remove data.held_out_size.")
        for name in ("valid", "test") if self.synthetic else ():
            if not self._named(name):  # nor may a column of splits hold any of it out
                object.__setattr__(self, name, False)


@dataclass(frozen=True, kw_only=True)
class Mixture(Corpus):
    """A setting beside `corpora` holds for each corpus that has none of its own."""

    corpora: dict[Language, Any] = field(default_factory=dict)  # as the user gave them; null removes one
    for_each: dict[str, Any] | None = None  # settings with {name} in them, for corpora that are found
    temperature: Positive = 1.0
    root: str | None = None  # where the corpora's relative paths start
    group_references: Grouping = "auto"

    def __post_init__(self) -> None:
        members = self.members.values()
        if not members:
            raise UserError(f"data=mixture needs data.corpora. {_EXAMPLE}")
        if len({(each.has_tags, *sorted(each.extras)) for each in members}) > 1:
            raise UserError("The corpora differ in features_column or in extras. Give all the same kinds.")

    @cached_property
    def members(self) -> dict[str, Corpus]:
        """Where the same tags would stand for two target languages, each gets its language as a first tag.

        If they are no tags at all, so do that language's other corpora, or they would not teach that tag.
        """
        matching = self._matching()
        named = {name: self.corpora.get(name, {}) for name in (*matching, *self.corpora)}
        found = {
            name: self._member(name, own, matching.get(name, {}))
            for name, own in named.items()
            if own is not None
        }
        kinds = {(each.tags, each.languages[1]) for each in found.values() if each.languages[1]}
        unclear = {kind for kind in kinds if sum(tags == kind[0] for tags, _ in kinds) > 1}
        for name, each in found.items():
            tag = re.sub(r"[^\w-]", "_", language := each.languages[1])
            if unclear & {(each.tags, language), ((), language)} and tag not in each.tags:
                found[name] = replace(each, tags=(tag, *each.tags))
        return dict(found)

    def unmatched(self) -> list[str]:
        """The names that are set to null, but that `for_each` does not find."""
        found = self._matching()
        return [name for name, own in self.corpora.items() if own is None and found and name not in found]

    def _matching(self) -> dict[str, dict[str, Any]]:
        """The settings in `for_each`, for every name that makes its training data's path that of a file."""
        if not self.for_each:
            return {}
        pattern = _below(self.root, self.for_each.get("train") or self.for_each.get("train_source"))
        if not isinstance(pattern, str) or "{name}" not in pattern:
            raise UserError("data.for_each.train must be one path with {name} in it, as '{name}/train' is.")
        parts = str(user_path(pattern)).split("{name}")
        shape = re.compile(f"({_NAME.pattern})".join(map(re.escape, parts)) + r"(\.|$)")
        paths = glob.glob("*".join(map(glob.escape, parts)) + "*")  # noqa: PTH207 (it may be absolute)
        if not (names := sorted({found[1] for found in map(shape.match, paths) if found})):
            raise UserError(f"No file is like {pattern}. Name the folder of the corpora with data.root.")
        return {name: {key: _filled(each, name) for key, each in self.for_each.items()} for name in names}

    def _member(self, name: str, own: Any, matched: dict[str, Any]) -> Member:
        if not _NAME.fullmatch(name) or not isinstance(own, dict):
            raise UserError(f"data.corpora.{name} must be one word, with settings below it. {_EXAMPLE}")
        own = matched | own
        for key in own.keys() & _OF_THE_MODEL:
            raise UserError(f"data.corpora.{name}.{key} would hold for the whole model. Set data.{key}.")
        shared = {
            each.name: getattr(self, each.name) for each in fields(Corpus) if each.name != "source_kind"
        }
        if self.test is False:  # so that a recipe's test sets can be left out too
            own = own | dict.fromkeys(("test", "test_source", "test_target"))
        settings = shared | {key: value for key, value in own.items() if value is not None}
        settings |= {key: _below(self.root, settings[key]) for key in settings.keys() & PATH_SETTINGS}
        with about(name):
            member = construct(Member, settings, "data", source_kind=self.source_kind)
        files = {
            key: path for key, given in member.extras.items() if is_file(path := _below(self.root, given))
        }
        return replace(member, extras=member.extras | files)

    @property
    def has_tags(self) -> bool:
        return any(each.has_tags for each in self.members.values())

    @property
    def languages(self) -> tuple[str, str]:
        """Those that all the corpora share."""
        sides = zip(*(each.languages for each in self.members.values()), strict=True)
        source, target = (codes[0] if len(set(codes)) == 1 else "" for codes in sides)
        return source, target

    def files(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for name, member in self.members.items():
            with about(name):
                found |= {f"{name}.{split}": paths for split, paths in member.files().items()}
        return found

    def read(self) -> dict[str, Iterable[Pair]]:
        raise TypeError("Each of a mixture's members is read by itself.")

    def absolute(self) -> Corpus:
        """The corpora's paths stay as they were typed, so that a moved run needs only another `root`."""
        return replace(self, root=str(user_path(self.root or ".").absolute()))

    def draws(self, sizes: Sequence[int]) -> list[int]:
        """Corpus i has a share of an epoch in proportion to weight_i · size_i^(1/temperature)."""
        members = [each for each in self.members.values() if isinstance(each, Member)]
        relative = [(size / max(sizes)) ** (1 / self.temperature) for size in sizes]
        masses = [each.weight * size for each, size in zip(members, relative, strict=True)]
        return [max(1, round(sum(sizes) * mass / sum(masses))) for mass in masses]


def refuse_misplaced(name: str, settings: dict[str, Any]) -> None:
    """Those of data=NAME that belong to each corpus of a mixture, or to a mixture."""
    if name != "mixture":
        for key in settings.keys() & {"corpora", "for_each"}:
            raise UserError(f"data={name} cannot use data.{key}. It goes with data=mixture.")
        return
    own = {each.name for each in fields(Member)} - {each.name for each in fields(Mixture)}
    for key, value in settings.items():
        if key in own or (key == "test" and isinstance(value, str | list)):
            raise UserError(f"Each corpus of a mixture has its own {key}. Set data.corpora.NAME.{key}.")


def _filled(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_filled(each, name) for each in value]
    return value.replace("{name}", name) if isinstance(value, str) else value


def _below(root: str | None, paths: Any) -> Any:
    if isinstance(paths, list):
        return [_below(root, each) for each in paths]
    return str(user_path(root) / user_path(str(paths))) if root and paths else paths


@contextmanager
def about(name: str) -> Iterator[None]:
    """In a block that works on this corpus of a mixture, a message names it, and its own settings."""
    try:
        yield
    except UserError as error:
        if not name:
            raise
        message = str(error).partition(" For example: data=files")[0].replace("data=files needs", "It needs")
        keys = "|".join(each.name for each in fields(Member) if each.name not in _OF_THE_MODEL)
        message = re.sub(
            rf"(?<![\w/.])data\.(?=({keys})\b|\w+\. (Did|Choose from))", f"data.corpora.{name}.", message
        )
        raise UserError(f"In the corpus {name}: {message}") from None
