"""A sheet of an Excel or OpenDocument workbook, by way of calamine. BOOK.xlsx/NAME is the sheet NAME."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seq2lab.data.compression import MAX_WHOLE_BYTES, open_bytes, split_part, too_large
from seq2lab.data.readers.grid import TITLE_ROWS, GridRow, named_rows, names_both_sides
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request, Row
from seq2lab.errors import UserError

_AS_CSV = "Save the sheet as CSV UTF-8, and name that file."
_MOST_UNPACKED = 8 * MAX_WHOLE_BYTES  # a workbook is a zip archive of wordy XML


def read_workbook(request: Request) -> Iterator[Row]:
    path, name = split_part(request.path)
    sheets = _read_sheets(path)
    if name and name not in sheets:
        raise UserError(f"{path} has no sheet {name!r}. It has {listing(list(sheets))}.")
    return named_rows(request, sheets[name or _only_table(request, sheets)])


def _only_table(request: Request, sheets: dict[str, list[GridRow]]) -> str:
    """The only sheet with several columns, or else the only one whose header names both sides."""
    tables = [name for name, rows in sheets.items() if any(sum(map(bool, cells)) > 1 for _, cells in rows)]
    if len(tables) <= 1:
        return tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]))
    headed = [n for n in tables if any(names_both_sides(request, row) for _, row in sheets[n][:TITLE_ROWS])]
    if len(headed) != 1:
        raise UserError(
            f"{request.path} has several sheets: {listing(tables)}. Name one, as in {request.path / 'NAME'}."
        )
    request.note(f"of the sheets {listing(tables)}, only {listing(headed)} is read, by its header")
    return headed[0]


def _read_sheets(path: Path) -> dict[str, list[GridRow]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise UserError(
            f"{path} is a workbook, which needs the extra 'workbooks': pip install 'seq2lab[workbooks]'. "
            "Or save the sheet as CSV UTF-8."
        ) from None
    with open_bytes(path) as stream:
        data = io.BytesIO(stream.read(MAX_WHOLE_BYTES))
        if stream.read(1):
            raise too_large(path, _AS_CSV)
    try:
        members = zipfile.ZipFile(data).infolist() if zipfile.is_zipfile(data) else []
        if sum(member.file_size for member in members) > _MOST_UNPACKED:
            raise UserError(f"{path} unpacks to more than the limit of {_MOST_UNPACKED >> 20} MB. {_AS_CSV}")
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        return {name: _rows(book.get_sheet_by_name(name)) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile):
        raise UserError(f"{path} is damaged, has a password or is not a workbook. {_AS_CSV}") from None


def _rows(sheet: Any) -> list[GridRow]:
    """The rows that are not empty. One stray cell far below can make a million empty ones."""
    rows = enumerate(sheet.to_python(skip_empty_area=False), 1)
    return [(number, list(map(_text, cells))) for number, cells in rows if cells.count("") < len(cells)]


def _text(value: object) -> str:
    """A cell as it shows in the General format. Dates and times are in ISO 8601."""
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
