"""`seq2lab.compare`: the comparison of the command, as data that a notebook shows as tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from seq2lab.analysis import comparison
from seq2lab.api.display import Page, Plot
from seq2lab.errors import UserError, suggest
from seq2lab.report.comparison import tables
from seq2lab.report.comparison.latex import as_latex
from seq2lab.report.comparison.text import as_html, as_markdown, as_terminal

Folder = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Comparison:
    """`record` is what `seq2lab compare --json` prints."""

    record: dict[str, Any]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each variant, from the best on validation down, with the columns of `--csv`."""
        columns, rows = tables.figures_table(self.record)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    @property
    def verdict(self) -> str:
        return " ".join(self.record["verdict"])

    @property
    def methods(self) -> str:
        """A paragraph for a paper."""
        return self.record["methods"]

    def markdown(self) -> str:
        return as_markdown(self.record)

    def latex(self, label: str | None = None) -> str:
        return as_latex(self.record, label)

    def plot(self, name: str, captions: bool = True) -> Plot:
        """One of the plots of `--figures`, such as "bleu-by-length"."""
        from seq2lab.report.comparison.plots import plot_files

        if not (plots := plot_files(self.record, ["png", "pdf", "svg"], captions, only=name)):
            raise UserError(f"There is no plot {name!r}. {suggest(name, plot_files(self.record, []))}")
        return Plot(plots[name])

    def page(self) -> Page:
        """The page of `--html`."""
        from seq2lab.analysis.comparison.maps import attention_maps
        from seq2lab.report.comparison.page import comparison_page

        return Page(comparison_page(self.record, attention_maps(self.record)))

    def __repr__(self) -> str:
        return as_terminal(self.record)

    def _repr_html_(self) -> str:
        return as_html(self.record)


def compare(
    runs: Folder | Iterable[Folder],
    *,
    metric: str | None = None,
    only: Folder | Sequence[Folder] = (),
    baseline: Folder | None = None,
    rename: Mapping[Folder, str] | None = None,
    pool_code: bool = False,
    systems: Mapping[str, Folder | Iterable[Folder]] | None = None,
) -> Comparison:
    """Compare runs, sweeps or folders of those. The keywords are the options of `seq2lab compare`."""
    if not (paths := _paths(runs)):
        raise UserError("There is nothing to compare. Give at least one run.")
    record = comparison.compare(
        paths,
        metric=metric,
        only=_listed(only),
        baseline=None if baseline is None else fspath(baseline),
        names={fspath(name): new for name, new in (rename or {}).items()},
        pool_code=pool_code,
        systems={name: _paths(files) for name, files in (systems or {}).items()},
    )
    return Comparison(record)


def _paths(given: Folder | Iterable[Folder]) -> list[Path]:
    return [Path(each).expanduser() for each in _listed(given)]


def _listed(folders: Folder | Iterable[Folder]) -> list[str]:
    return [fspath(each) for each in ([folders] if isinstance(folders, str | PathLike) else folders)]
