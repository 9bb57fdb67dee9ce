"""Which samples a rank takes at each step: a pure function of seed, epoch and position."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from reader.arguments import whole_number


@dataclass(frozen=True)
class RankShare:
    """Deals the positions of an epoch out to ranks, one global batch at a time."""

    size: int
    batch_size: int
    rank: int
    world_size: int
    drop_last: bool
    even: bool  # all ranks take equally many steps, and repeat a sample where they must
    repeats_own: bool = False  # what a rank repeats is one of its own samples

    spreads: bool = False  # the last step borrows from the one before, so that none need repeat
    pads: bool = False  # the last step is as large on all ranks, and its repeats come at its end

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.world_size

    def count(self) -> int:
        whole, rest = divmod(self.size, self.global_batch)
        takes_last = self.even or self.rank < rest or self._borrowed(self.size)
        return whole + bool(rest and not self.drop_last and takes_last)

    def unpadded(self, start: int) -> int:
        """How many samples of all ranks the last step has before its repeats. 0 is all."""
        return (self.size - start) % self.global_batch if self.pads and not self.drop_last else 0

    def _borrowed(self, left: int) -> int:
        """How many samples the last step lacks, if the one before can spare them."""
        whole, rest = divmod(left, self.global_batch)
        can = self.spreads and whole and rest and self.batch_size > 1 and not self.drop_last
        return max(self.world_size - rest, 0) if can else 0

    def positions(self, start: int) -> Iterator[tuple[np.ndarray, int]]:
        """This rank's positions at each step, and how far all ranks together have then come."""
        borrowed = self._borrowed(self.size - start)
        for step in range(start, self.size, self.global_batch):
            first, stop = (
                at - borrowed * (0 < self.size - at < self.global_batch)
                for at in (step, min(step + self.global_batch, self.size))
            )
            count = stop - first
            if self.drop_last and count < self.global_batch:
                return
            share, extra = divmod(count, self.world_size)
            begin = first + self.rank * share + min(self.rank, extra)
            mine = np.arange(begin, begin + share + (self.rank < extra), dtype=np.int64)
            if extra and self.pads:
                mine = (first + self.rank * (share + 1) + np.arange(share + 1)) % self.size
            if not mine.size and self.even:  # fewer samples than ranks are left: repeat one
                from_own_batch = self.repeats_own and first >= self.global_batch
                again = (
                    self.rank * self.batch_size
                    if from_own_batch
                    else (first + self.rank) % self.size
                )
                mine = np.array([again], np.int64)
            left = self.size - first - count
            last = self.drop_last and left < self.global_batch
            if mine.size:
                yield mine, self.size if last else first + count


def placement(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Rank and world size: as given, else from torch.distributed."""
    started = torch.distributed.is_available() and torch.distributed.is_initialized()
    if world_size is None:
        world_size = torch.distributed.get_world_size() if started else 1
    world_size = whole_number("world_size", world_size, 1)
    if rank is None:
        if world_size > 1 and not started:
            raise ValueError("pass rank together with world_size")
        rank = torch.distributed.get_rank() if world_size > 1 else 0
    if (rank := whole_number("rank", rank, 0)) >= world_size:
        raise ValueError(f"rank must lie in 0..{world_size - 1}, got {rank}; see world_size")
    return rank, world_size
