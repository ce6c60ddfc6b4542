"""Parquet, flat or with the `translation` column of Hugging Face datasets."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from seq2lab.data.compression import open_bytes
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.records import Record, record_pairs
from seq2lab.data.readers.request import SAMPLE, Request
from seq2lab.errors import UserError


def read_parquet(request: Request) -> Iterator[Pair]:
    return record_pairs(request, _records(request))


def _records(request: Request) -> Iterator[Record]:
    import pyarrow  # slow to import, and only this format needs it
    import pyarrow.parquet

    with open_bytes(request.path) as stream:
        # Parquet is read from its end, and gzip cannot jump there.
        source = io.BytesIO(stream.read()) if request.path.suffix.lower() == ".gz" else stream
        try:
            row = 0
            for batch in pyarrow.parquet.ParquetFile(source).iter_batches(SAMPLE):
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

    # Python has no type for some of Arrow's times, and older writers store text as bytes.
    if pyarrow.types.is_temporal(column.type):
        return [None] * len(column)
    if pyarrow.types.is_binary(column.type):
        with suppress(pyarrow.ArrowInvalid):
            column = column.cast(pyarrow.string())
    return column.to_pylist()
