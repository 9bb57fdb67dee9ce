"""What every dataset here shares: each reads whole batches, and a sample is a batch of one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch

from reader.batches.collation import CUDA_IN_WORKER, Batch, Sample, Unread, unbatch
from reader.batches.target import SharedTarget, Target
from reader.errors import PackError
from reader.kernels.draws import fresh_keys, key_of, keys_at
from reader.store.pack import Pack, checked_index
from reader.store.summary import Summarized

Transform = Callable[[dict[str, Any]], Any]


class BatchReader(Summarized, torch.utils.data.Dataset[dict[str, Any]]):
    pack: Pack
    transform: Transform | None = None
    _images: Sequence[str] = ()  # the keys that hold images
    _random = False
    _fixed_seed: int | None = None

    def __len__(self) -> int:
        raise NotImplementedError

    def _read(self, indices: np.ndarray, keys: np.ndarray, target: Target) -> Batch:
        """Samples as one unfinished batch. Each one's random draws follow from its key."""
        raise NotImplementedError

    def _stored(self) -> Sequence[str]:
        """The fields that a resident loader holds on its device."""
        raise NotImplementedError

    def _keys(self, indices: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        if self._fixed_seed is not None:
            return keys_at(key_of(self._fixed_seed), indices)
        if given is not None:
            return given
        return fresh_keys(len(indices)) if self._random else np.zeros(len(indices), np.uint64)

    def _batch(self, indices: np.ndarray, keys: np.ndarray | None, target: Target) -> Batch:
        return target.finish(self._read(indices, self._keys(indices, keys), target))

    def _sample(self, index: int, key: Any = None, target: Target | None = None) -> dict[str, Any]:
        (sample,) = unbatch(self._batch(np.array([index], np.int64), key, target or Target()))
        if self.transform is None:
            return sample
        try:
            result = self.transform(sample)
        except (RuntimeError, AssertionError) as error:  # a CPU build of torch asserts
            if "CUDA" in str(error) and torch.utils.data.get_worker_info():
                raise PackError(CUDA_IN_WORKER) from error
            raise
        declared = getattr(sample, "ragged", {})
        return Sample(result, declared) if isinstance(result, dict) else result

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        return self._sample(checked_index(index, len(self)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[dict[str, Any]]:
        if type(self).__getitem__ is not BatchReader.__getitem__:
            return [self[index] for index in indices]
        rows = checked_indices(indices, len(self))

        def batch() -> Batch:
            in_worker = torch.utils.data.get_worker_info()
            return self._batch(rows, None, SharedTarget() if in_worker else Target())

        samples = map(self._sample, rows)
        return list(samples) if self.transform else Unread(samples, batch)


def checked_indices(indices: Any, size: int) -> np.ndarray:
    rows = np.asarray(indices)
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise TypeError(f"a batch needs one or more whole numbers as indices, got {indices!r}")
    checked_index(rows.min(), size)
    checked_index(rows.max(), size)
    return rows.astype(np.int64) % size
