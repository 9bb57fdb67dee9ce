"""What every dataset here shares: each reads whole batches, and a sample is a batch of one."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
import torch

from reader.batches.collation import CUDA_IN_WORKER, Batch, LazySamples, Sample, as_clips, unbatch
from reader.batches.host import HostBackend
from reader.batches.memory import Memory
from reader.errors import PackError
from reader.format.manifest import Field
from reader.kernels.draws import key_of, keys_at
from reader.pickles import Pickled
from reader.store.pack import Pack, checked_index
from reader.store.summary import Summarized

if TYPE_CHECKING:
    from reader.datasets.subsets import Split

Transform = Callable[[dict[str, Any]], Any]


class BatchReader(Summarized, Pickled, torch.utils.data.Dataset[dict[str, Any]]):
    pack: Pack
    transform: Transform | None = None
    _fixed_seed: int | None = None
    _clip: int | None = None  # the rows that `_read` gives for each sample, if it is a clip

    def __len__(self) -> int:
        raise NotImplementedError

    def _read(self, indices: np.ndarray, keys: np.ndarray, memory: Memory) -> Batch:
        """Samples as one batch whose pictures are not written yet. Draws follow from the keys."""
        raise NotImplementedError

    def _stored(self) -> Sequence[str]:
        """The fields that a resident loader holds on its device."""
        raise NotImplementedError

    @property
    def _returned(self) -> dict[str, Field]:
        """The stored field behind each key of a sample that has one."""
        raise NotImplementedError

    @property
    def _mixed(self) -> bool:
        """Whether a sample depends on the others of its batch."""
        raise NotImplementedError

    @property
    def _fingerprint(self) -> object:
        """What tells its data from other data of the same length."""
        return self.pack.pack_id

    def select(self, rows: Any) -> "Split":
        """Some samples, given by their indices or by a boolean for each. An index may repeat."""
        from reader.datasets.subsets import selection

        return selection(self, rows)

    def _draws(self) -> bool:
        return True

    def _keys(self, indices: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        """Without given ones they come from torch's generator, which differs in each worker."""
        if self._fixed_seed is not None:
            return keys_at(key_of(self._fixed_seed), indices)
        if given is not None:
            return given
        if not self._draws():
            return np.zeros(len(indices), np.uint64)
        return torch.randint(2**63 - 1, (len(indices),), device="cpu").numpy().view(np.uint64)

    def _batch(self, indices: np.ndarray, keys: np.ndarray | None, backend: HostBackend) -> Batch:
        batch = self._read(indices, self._keys(indices, keys), backend.memory)
        return as_clips(backend.finish(batch), self._clip)

    def _samples(
        self, indices: np.ndarray, keys: np.ndarray | None, backend: HostBackend
    ) -> Iterator[dict[str, Any]]:
        """Samples that are read together, now. `transform` runs on each as it is taken."""
        return (self._transformed(s) for s in unbatch(self._batch(indices, keys, backend)))

    def _groups(self, count: int) -> list[slice]:
        """Samples are read one by one, so that each owns its memory, unless they are mixed."""
        return [slice(count)] if self._mixed else [slice(i, i + 1) for i in range(count)]

    def _transformed(self, sample: dict[str, Any]) -> dict[str, Any]:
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
        rows = np.array([checked_index(index, len(self))], np.int64)
        return next(self._samples(rows, None, HostBackend()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[dict[str, Any]]:
        if not reads_batches(self):
            return [self[index] for index in indices]
        rows = checked_indices(indices, len(self))

        def batch(memory: Memory | None) -> Batch:
            return self._batch(rows, None, HostBackend(memory))

        groups = self._groups(len(rows))
        samples = (s for group in groups for s in self._samples(rows[group], None, HostBackend()))
        return list(samples) if self.transform else LazySamples(samples, batch)


def reads_batches(dataset: Any) -> bool:
    """Whether it is one of ours. A subclass with its own `__getitem__` is read through that."""
    return getattr(type(dataset), "__getitem__", None) is BatchReader.__getitem__


def checked_indices(indices: Any, size: int) -> np.ndarray:
    rows = np.asarray(indices)
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        advice = "; pass a sampler of batches as batch_sampler=" if rows.ndim == 2 else ""
        raise TypeError(f"a batch needs whole numbers as indices, got {indices!r}{advice}")
    checked_index(rows.min(), size)
    checked_index(rows.max(), size)
    return rows.astype(np.int64) % size
