"""Parquet, flat or with the `translation` column of Hugging Face datasets."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from seq2lab.data.compression import is_packed, open_bytes
from seq2lab.data.readers.request import SAMPLE, Request, Row
from seq2lab.errors import UserError


def read_parquet(request: Request) -> Iterator[Row]:
    import pyarrow  # slow to import, and only this format needs it
    import pyarrow.parquet

    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(request.path))
        if is_packed(request.path):  # Parquet is read from its end, and a decompressor cannot jump there
            packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, stream)
        try:
            row = 0
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(SAMPLE):
                table = pyarrow.Table.from_batches([batch]).flatten()
                for values in zip(*map(_values, table.columns), strict=True):
                    row += 1
                    yield row, dict(zip(table.column_names, values, strict=True))
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError):
            raise UserError(
                f"{request.path} is damaged, cut short or not Parquet. Copy or download it again."
            ) from None


def _values(column: Any) -> list[object]:
    import pyarrow

    if pyarrow.types.is_temporal(column.type):  # Python has no type for some of Arrow's times
        return [None] * len(column)
    values = column.to_pylist()
    with suppress(UnicodeDecodeError):  # some writers store text as bytes, of any of Arrow's binary types
        return [value.decode() if isinstance(value, bytes) else value for value in values]
    return values
