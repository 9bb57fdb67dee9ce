"""Compares stored bytes with their checksums, the first time that they are read.

`kernels/stored.py` does the same for the pictures that a kernel reads, with the same marks.
"""

import mmap
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from reader.errors import PackError
from reader.format import checksums, codecs
from reader.format.checksums import DIGITS, PIECE_BYTES, TABLE_PIECE_BYTES
from reader.format.codecs import Ints
from reader.format.manifest import Field

Array = np.ndarray


class Marks:
    """Bits that tell what is checked. Forked workers share them, so they outlast an epoch.

    There is no lock. In a race a mark may be lost, and its bytes are then checked again.
    """

    def __init__(self, count: int) -> None:
        self._bits = mmap.mmap(-1, count // 8 + 1)  # a page takes memory once it is used
        self.address = np.frombuffer(self._bits, np.uint8).ctypes.data

    def __contains__(self, number: int) -> bool:
        return bool(self._bits[number >> 3] >> (number & 7) & 1)

    def add(self, number: int) -> None:
        self._bits[number >> 3] |= 1 << (number & 7)


class PictureChecks(NamedTuple):
    """The checksums of one pixel file."""

    field: Field
    values: Array
    offsets: Array | None  # of each row's among them. Without these, they are the pixels' hashes
    marks: Marks
    first_mark: int  # that of row 0, if it is one piece
    first_piece_mark: int  # that of `values[0]`, if it is one of several pieces
    damaged: Callable[[int], PackError]  # the error for a row

    def check(self, row: int, data: Array, sides: Ints, low: Ints = (), high: Ints = ()) -> None:
        """A picture's stored bytes: all, or those with its pixels from `low` to before `high`."""
        if self.first_mark + row in self.marks:
            return
        first, stop = (row, row + 1) if self.offsets is None else self.offsets[row : row + 2]
        if stop - first == 1:
            if self._checksum(data, sides) != self.values[first]:
                raise self.damaged(row)
        else:
            codec = self.field.codec
            spans = codec.spans(data, self.field, sides, low, high) if low else [(0, len(data))]
            self._check_pieces(row, data, sides, int(first), spans)
        if stop - first == 1 or not low:
            self.marks.add(self.first_mark + row)

    def _check_pieces(
        self, row: int, data: Array, sides: Ints, first: int, spans: Iterable[tuple[int, int]]
    ) -> None:
        for start, stop in spans:
            for piece in range(start // PIECE_BYTES, -(-min(stop, len(data)) // PIECE_BYTES)):
                if (mark := self.first_piece_mark + first + piece) not in self.marks:
                    part = data[piece * PIECE_BYTES : (piece + 1) * PIECE_BYTES]
                    if checksums.checksum(part, sides) != self.values[first + piece]:
                        raise self.damaged(row)
                    self.marks.add(mark)

    def _checksum(self, data: Array, sides: Ints) -> int | None:
        """None if the bytes must be decoded, and cannot be."""
        if self.offsets is None:
            try:
                data = codecs.decode(data, self.field, *sides)
            except PackError:
                return None
        return checksums.checksum(data, sides)


class TableChecks:
    """A large Arrow file. Pieces that hold only values of one column wait until those are read."""

    def __init__(
        self, buffer: pa.Buffer, pieces: str, marks: Marks, first_mark: int,
        damaged: Callable[..., PackError],
    ) -> None:  # fmt: skip
        self._buffer, self._pieces, self._damaged = buffer, pieces, damaged
        self._marks, self._first_mark = marks, first_mark
        self.waiting = set(range(-(-buffer.size // TABLE_PIECE_BYTES)))
        if len(pieces) != DIGITS * len(self.waiting):
            raise ValueError("its checksums do not fit its size")

    def check_all_but(self, values: Iterable[pa.Buffer], *rows: int) -> None:
        now = set(self.waiting)
        for one in values:
            start = one.address - self._buffer.address
            now -= {*range(-(-start // TABLE_PIECE_BYTES), (start + one.size) // TABLE_PIECE_BYTES)}
        self._check(now, rows)

    def check(self, address: int, size: int, *rows: int) -> None:
        """The bytes that are read for a row, or for all from one to another."""
        start = address - self._buffer.address
        pieces = range(start // TABLE_PIECE_BYTES, -(-(start + size) // TABLE_PIECE_BYTES))
        self._check(self.waiting.intersection(pieces), rows)

    def _check(self, pieces: set[int], rows: tuple[int, ...]) -> None:
        for piece in pieces:
            if self._first_mark + piece not in self._marks:
                data = self._buffer[piece * TABLE_PIECE_BYTES : (piece + 1) * TABLE_PIECE_BYTES]
                if xxhash.xxh3_64_hexdigest(data) != self._pieces[DIGITS * piece :][:DIGITS]:
                    raise self._damaged(*rows)
                self._marks.add(self._first_mark + piece)
            self.waiting.discard(piece)
