"""A file whose bytes lie in a cell of a parquet file.

A row group can only be read from its start. Cells are asked for in the order of their rows, so each
thread keeps its place in each column, and holds a few cells at a time.
"""

import io
import threading
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct, structs

from packer.errors import Unreadable
from packer.files.locators import Locator, Signature

_BUFFER_BYTES = 1 << 20
_BATCH_ROWS = 8


class ParquetColumn(Struct, frozen=True, cache_hash=True):
    file: Locator
    version: Signature  # the file's
    name: str  # in a struct: image.bytes
    rows: int


class ParquetCell(Struct, frozen=True, gc=False):
    column: ParquetColumn
    row: int

    @property
    def location(self) -> str:
        column = self.column
        return f"{column.file.location}, row {self.row}, column {column.name}"

    def signature(self) -> Signature:
        """The file's, with this cell's share of its size."""
        version = self.column.version
        return structs.replace(version, size=version.size // self.column.rows)

    def open(self) -> BinaryIO:
        return io.BytesIO(_CURSORS.read(self.column, self.row))

    def view(self) -> memoryview:
        return memoryview(_CURSORS.read(self.column, self.row))


@contextmanager
def opened(file: Locator) -> Iterator[pq.ParquetFile]:
    """Without these settings, pyarrow loads all of a row group at once."""
    with file.open() as stream:
        yield pq.ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )


def byte_batches(parquet: pq.ParquetFile, name: str, group: int) -> Iterator[pa.Array]:
    """A row group's cells of bytes, a few at a time."""
    for batch in parquet.iter_batches(_BATCH_ROWS, [group], [name], use_threads=False):
        cells = batch.column(0)
        yield cells.flatten()[0] if pa.types.is_struct(cells.type) else cells


class _Cursor:
    """Moves forward through a column, and passes over the row groups that it is not asked for."""

    def __init__(self, column: ParquetColumn) -> None:
        self.column, self.start = column, 0  # the row of the first cell at hand
        self._cells: pa.Array | tuple[()] = ()
        self._wanted = 0
        self._batches = self._read(column)

    def _read(self, column: ParquetColumn) -> Generator[tuple[int, pa.Array], None, None]:
        with opened(column.file) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            starts = [0, *accumulate(group.num_rows for group in groups)]
            while (group := bisect_right(starts, self._wanted) - 1) < parquet.num_row_groups:
                start = starts[group]
                for cells in byte_batches(parquet, column.name, group):
                    yield start, cells
                    start += len(cells)
                    if self._wanted >= starts[group + 1]:
                        break
                else:
                    return

    def at(self, row: int) -> bytes:
        self._wanted = row
        while row >= self.start + len(self._cells):
            self.start, self._cells = next(self._batches)
        return self._cells[row - self.start].as_py() or b""

    def close(self) -> None:
        self._batches.close()


class _Cursors(threading.local):
    def __init__(self) -> None:
        self._by_name: dict[str, _Cursor] = {}

    def read(self, column: ParquetColumn, row: int) -> bytes:
        cursor = self._by_name.pop(column.name, None)
        if cursor and (cursor.column != column or row < cursor.start):
            cursor.close()
            cursor = None
        cursor = cursor or _Cursor(column)
        try:
            data = cursor.at(row)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, StopIteration) as error:
            raise Unreadable(f"the parquet file cannot be read here ({error})") from None
        if row + 1 < column.rows:
            self._by_name[column.name] = cursor
        else:
            cursor.close()
        return data


_CURSORS = _Cursors()
