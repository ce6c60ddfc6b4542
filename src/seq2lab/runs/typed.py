"""overrides.json: what was typed to begin a run. It is the user's own text, and so is not in the config."""

from dataclasses import asdict, dataclass

from seq2lab.runs.folder import RunFolder
from seq2lab.runs.stored import read_stored, write_stored

FORMAT = 1


@dataclass(frozen=True)
class Typed:
    """A run that began on a stored config, or under 0.6.0 or before, has none."""

    overrides: list[str]
    choices: dict[str, str | None]  # the option of each config group, whether typed or not

    @property
    def keys(self) -> list[str]:
        return [line.partition("=")[0].lstrip("+~") for line in self.overrides]


def read_typed(folder: RunFolder) -> Typed | None:
    if not folder.overrides.is_file():
        return None
    return read_stored(folder.overrides, Typed, FORMAT, remedy="Restore it from a copy, or delete it.")


def write_typed(folder: RunFolder, typed: Typed | None) -> None:
    if typed:
        write_stored(folder.overrides, FORMAT, asdict(typed))
