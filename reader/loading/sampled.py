"""The batches that a user's sampler gives, and what a saved state must know of its order."""

import itertools
import warnings
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler

from reader.datasets.base import checked_indices
from reader.datasets.indexing import SizedBatch
from reader.errors import PackError
from reader.loading.ranks import RankShare, placement
from reader.loading.read_ahead import BatchIndices
from reader.loading.samplers import SeededSampler

_SETTINGS = ("seed", "shuffle", "batch_size", "classes", "samples")


def description(samplers: Sequence[Any]) -> str:
    """What the samplers tell of their order. It is the same on all ranks."""
    parts = []
    for sampler in samplers:
        if not isinstance(sampler, Sequence | np.ndarray) and type(sampler) is not BatchSampler:
            values = {key: getattr(sampler, key, None) for key in _SETTINGS}
            values = {k: v for k, v in values.items() if isinstance(v, int | np.integer)}
            if isinstance(sampler, SeededSampler):
                values = {key: getattr(sampler, key) for key in sampler._settings}
            known = [f"{key}={value}" for key, value in values.items()]
            parts.append(f"{type(sampler).__name__}({', '.join(known)})")
    return " over ".join(parts) or "a list"


def ranks_of(samplers: Sequence[Any], world_size: int) -> int:
    replicas = (int(getattr(sampler, "num_replicas", 1)) for sampler in samplers)
    return max(world_size, placement(None, None)[1], *replicas)


def check_position(sampler: Any, position: int, doubtful: bool) -> None:
    """`doubtful` is for a state of the first release, which does not tell how many ranks it had."""
    if isinstance(sampler, Sized) and position >= len(sampler):
        raise PackError(
            f"this state has taken {position} samples, and the sampler gives only "
            f"{len(sampler)}; use the same sampler on as many ranks as before"
        )
    if doubtful:
        warnings.warn(
            "this state does not tell how many ranks saved it; with a sampler, the rest of its "
            "epoch is right only on as many",
            stacklevel=3,
        )


def in_batches(sampler: Iterable[int], size: int, drop_last: bool, start: int) -> Iterable[Any]:
    """One of them ends at `start`, whatever the batch size was before."""
    indices = iter(sampler)
    if skipped := list(itertools.islice(indices, start)):
        yield skipped
    yield from BatchSampler(indices, size, drop_last)


def sampled_batches(
    batches: Iterable[Any], size: int, start: int, trace: int | None
) -> Generator[BatchIndices, None, None]:
    """Those after the first `start` indices, whose checksum must be `trace` if that is given."""
    position = found = 0
    for batch in batches:
        if not isinstance(batch, Iterable):
            raise TypeError(f"batch_sampler gives lists of indices, not {batch!r}; use sampler=")
        indices = checked_indices(list(batch), size)
        skips = max(start - position, 0)
        skipped, indices = indices[:skips], indices[skips:]
        position, found = position + len(skipped), zlib.crc32(skipped.tobytes(), found)
        if len(skipped) and position == start and trace not in (None, found):
            raise PackError(
                "the sampler gives another order than when this state was saved, so some samples "
                "would come twice and others never; seed it as before, use shuffle=True in its "
                "place, or start the next epoch with set_epoch"
            )
        if len(indices):
            first, position = position, position + len(indices)
            found = zlib.crc32(indices.tobytes(), found)
            positions = np.arange(first, position, dtype=np.int64)
            sides = batch.size if isinstance(batch, SizedBatch) else None
            yield BatchIndices(indices, positions, position, found, sides)


def dealt(steps: Iterator[BatchIndices], share: RankShare) -> Generator[BatchIndices, None, None]:
    """This rank's batch of each round, where all ranks have the same sampler."""
    rounds = iter(lambda: list(itertools.islice(steps, share.world_size)), [])
    for batches, following in itertools.pairwise(itertools.chain(rounds, [[]])):
        if len(batches) < share.world_size and share.drop_last:
            return
        mine = batches[share.rank % len(batches)]
        mine = mine._replace(done=batches[-1].done, trace=batches[-1].trace)
        *lengths, final = [len(batch.indices) for batch in batches]
        full = lengths[0] if lengths else final
        if share.pads and not following and set(lengths) <= {full} and final <= full:
            indices, positions = np.resize(mine.indices, full), np.resize(mine.positions, full)
            mine = mine._replace(indices=indices, positions=positions, fresh=sum(lengths) + final)
        if share.pads or share.rank < len(batches):
            yield mine
