"""`Checker`: chooses how each file of some shards is checked, by the checksums that it has."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from reader.errors import PackError
from reader.format.checksums import DIGITS, PIECE_BYTES
from reader.format.manifest import Field, File, Shard
from reader.store.checks import Marks, PictureChecks, TableChecks
from reader.store.folder import Folder

_QUICK_BYTES = 64 << 20  # a file of this size is soon checked whole


class Checker:
    """Each part has a mark for each file, then for each row, and then for each possible piece."""

    def __init__(
        self, folder: Folder, shards: Sequence[Shard], starts: np.ndarray,
        pictured: Mapping[str, Field], noun: str,
    ) -> None:  # fmt: skip
        self._folder, self._shards, self._starts = folder, shards, starts
        self._pictured, self._noun = pictured, noun
        pieces = {"table": [len(s.table.pieces) // DIGITS if s.table else 0 for s in shards]}
        for name in pictured:
            most = [shard.rows + shard.pixels[name].bytes // PIECE_BYTES for shard in shards]
            pieces |= {f"{name}.pixels": most, "index": []}
        first = len(shards) + int(starts[-1])
        self._pieces = {part: np.cumsum([first, *counts]) for part, counts in pieces.items()}
        self._marks = {part: Marks(int(ends[-1])) for part, ends in self._pieces.items()}

    def of_arrow_file(self, part: str, shard: int, buffer: pa.Buffer) -> TableChecks | None:
        """A large table is left to the caller. Any other is checked now."""
        if part == "table" and (pieces := self._shards[shard].file(part).pieces):
            first = int(self._pieces[part][shard])
            return TableChecks(buffer, pieces, self._marks[part], first, self._blame(part, shard))
        self._check_whole(part, shard, buffer)
        return None

    def of_pictures(
        self, name: str, shard: int, values: np.ndarray, offsets: np.ndarray | None
    ) -> PictureChecks | None:
        """Without `offsets`, the values are the pixels' hashes. None if those do not serve."""
        field, part = self._pictured[name], f"{name}.pixels"
        first_piece, stop = self._pieces[part][shard : shard + 2].tolist()
        if offsets is None:
            if not field.codec.lossless or (field.encoded and self._is_quick(part, shard)):
                return None
        elif offsets[-1] > stop - first_piece:
            raise ValueError("its pictures overlap")
        marks = self._marks[part], len(self._shards) + int(self._starts[shard]), first_piece
        blame = self._blame(part, shard)
        return PictureChecks(field, values.view(np.uint64), offsets, *marks, blame)

    def check_old_pixels(self, part: str, shard: int, buffer: pa.Buffer) -> None:
        """A file with no `PictureChecks`. A large one would hold up the first batch."""
        if self._is_quick(part, shard):
            self._check_whole(part, shard, buffer)

    def _is_quick(self, part: str, shard: int) -> bool:
        return self._shards[shard].file(part).bytes <= _QUICK_BYTES or self._shards[shard].rows == 1

    def _check_whole(self, part: str, shard: int, buffer: pa.Buffer) -> None:
        if shard not in self._marks[part]:
            if xxhash.xxh3_64_hexdigest(buffer) != self._shards[shard].file(part).checksum:
                raise self._blame(part, shard)(0, self._shards[shard].rows - 1)
            self._marks[part].add(shard)

    def _blame(self, part: str, shard: int) -> Callable[..., PackError]:
        file = self._shards[shard].file(part)
        return partial(_damaged, self._folder, file, self._noun, int(self._starts[shard]))


def _damaged(folder: Folder, file: File, noun: str, start: int, *rows: int) -> PackError:
    """`rows` count from `start`: one, or the first and the last of several."""
    numbers = [str(start + row) for row in dict.fromkeys(rows)]
    return folder.damaged(file, f"{noun}{'s' * (len(numbers) > 1)} {' to '.join(numbers)}")
