"""Which samples a rank takes at each step: a pure function of seed, epoch and position."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Steps:
    """Deals the positions of an epoch out to ranks, one global batch at a time."""

    size: int
    batch_size: int
    rank: int
    world_size: int
    drop_last: bool
    even: bool

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.world_size

    def count(self) -> int:
        whole, rest = divmod(self.size, self.global_batch)
        return whole + bool(rest and not self.drop_last and (self.even or self.rank < rest))

    def positions(self, start: int) -> Iterator[tuple[np.ndarray, int]]:
        """This rank's positions at each step, and how far all ranks together have then come."""
        for first in range(start, self.size, self.global_batch):
            count = min(self.global_batch, self.size - first)
            if self.drop_last and count < self.global_batch:
                return
            share, extra = divmod(count, self.world_size)
            begin = first + self.rank * share + min(self.rank, extra)
            mine = np.arange(begin, begin + share + (self.rank < extra), dtype=np.int64)
            if not mine.size and self.even:  # fewer samples than ranks are left: repeat one
                mine = np.array([(first + self.rank) % self.size], np.int64)
            left = self.size - first - count
            last = self.drop_last and left < self.global_batch
            if mine.size:
                yield mine, self.size if last else first + count
