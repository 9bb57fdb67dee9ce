"""The protocol of every dataset here: each reads whole batches, and a sample is a batch of one."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np
import torch

from reader.batches.backend import Backend
from reader.batches.collation import CUDA_IN_WORKER, Batch, LazySamples, Sample, as_clips, unbatch
from reader.batches.host import HostBackend
from reader.batches.memory import Memory
from reader.caching import Pickled, cached
from reader.datasets import indexing
from reader.errors import PackError
from reader.format.manifest import Field
from reader.kernels.draws import branch, key_of, keys_at
from reader.store.pack import Pack, checked_index
from reader.store.summary import Summarized

if TYPE_CHECKING:
    from reader.datasets.subsets import Split

Array = np.ndarray
Transform = Callable[[dict[str, Any]], Any]
# What the running transform got normalized, each with its count of changes in place.
NORMALIZED: ContextVar[Sequence[tuple[torch.Tensor, int]]] = ContextVar("normalized", default=())


class Request(NamedTuple):
    """The samples of one batch. All of a sample's random numbers follow from its key."""

    indices: Array
    keys: Array
    sampled: bool = False  # a sampler of the user's may have put like samples side by side
    size: tuple[int, int] | None = None  # that the pictures are to cover, under a `BucketSampler`

    @classmethod
    def of_sampler(cls, indices: Array, keys: Array) -> "Request":
        """Indices that count up are the dataset's own order, whoever chose them."""
        return cls(
            indices, keys, indices.tolist() != [*range(indices[0], indices[0] + len(indices))]
        )

    def part(self, places: Array | slice, indices: Array | None = None) -> "Request":
        """Some of the samples, under the `indices` that they have in an inner dataset."""
        inner = self.indices[places] if indices is None else indices
        return Request(inner, self.keys[places], self.sampled)


class Origin(NamedTuple):
    """The samples at `places` among some indices show the pictures in `rows` of `pack`."""

    pack: Pack
    rows: Array
    places: Array


class BatchReader(Summarized, Pickled, torch.utils.data.Dataset[dict[str, Any]]):
    """A dataset defines `__len__` and `_read`, and whichever of the other members differ for it.

    `routes.py` leads through torch's wrappers to these, and gives any other dataset their form.
    """

    pack: Pack
    transform: Transform | None = None
    _fixed_seed: int | None = None
    _clip: int | None = None  # the rows that `_read` gives for each sample, if it is a clip
    _series = "series"  # the field whose samples a split keeps together

    def __len__(self) -> int:
        raise NotImplementedError

    def _read(self, request: Request, memory: Memory) -> Batch:
        """The samples as one batch whose pictures are not written yet."""
        raise NotImplementedError

    def _origins(self, indices: Array, roughly: bool = False) -> list[Origin]:
        """Where the samples are stored, if each has one place. `roughly` allows a neighbour's."""
        return []

    def _stored(self) -> Sequence[str]:
        """The fields that a resident loader holds on its device."""
        raise PackError("resident=True needs a dataset of one pack, or a Subset of one")

    @property
    def _returned(self) -> dict[str, Field]:
        """The stored field behind each key of a sample that has one."""
        return {}

    @property
    def _mixed(self) -> bool:
        """Whether a sample depends on the others of its batch."""
        return False

    @property
    def _normalizes(self) -> bool:
        return False

    @property
    def _overlapping(self) -> bool:
        """Whether samples of different origins show the same pictures."""
        return False

    @property
    def _fingerprint(self) -> object:
        """What tells its data from other data of the same length. Saved states hold its hash."""
        return self.pack.pack_id

    @property
    def _inner(self) -> Sequence[Any]:
        """The datasets that it is made from."""
        return ()

    @cached
    def _coverings(self) -> dict[tuple[int, int], "BatchReader"]:
        """Its copies for the sizes of a `BucketSampler`."""
        return {}

    def _draws(self) -> bool:
        return True

    def select(self, rows: Any) -> "Split":
        """Some samples, given by their indices or by a boolean for each. An index may repeat."""
        from reader.datasets.subsets import selection

        return selection(self, rows)

    @property
    def _overridden(self) -> bool:
        """Whether a `__getitem__` of the user's makes the samples."""
        return type(self).__getitem__ is not BatchReader.__getitem__

    @property
    def _by_sample(self) -> bool:
        """Whether code of the user's must see each sample."""
        return self.transform is not None or self._overridden

    def _request(self, indices: Array) -> Request:
        """Outside a `Loader`: keys come from torch's generator, which differs in each worker."""
        if self._fixed_seed is not None or not self._draws():
            return Request(indices, np.zeros(len(indices), np.uint64))
        keys = torch.randint(2**63 - 1, (len(indices),), device="cpu").numpy().view(np.uint64)
        return Request.of_sampler(indices, keys)

    def _keyed(self, request: Request) -> Request:
        if self._fixed_seed is None:
            return request
        return request._replace(keys=keys_at(key_of(self._fixed_seed), request.indices))

    def _batch(self, request: Request, backend: Backend) -> Batch:
        batch = self._read(self._keyed(request), backend.memory)
        return as_clips(backend.finish(batch), self._clip)

    def _groups(self, count: int) -> list[slice]:
        """Samples are read one by one, so that each owns its memory, unless they are mixed."""
        return [slice(count)] if self._mixed else [slice(i, i + 1) for i in range(count)]

    def _samples(self, request: Request, backend: Backend) -> Iterator[Any]:
        """Samples that are read together. The user's code runs on each as it is taken."""
        if not self._overridden:
            return self._plain_samples(request, backend)
        mixed: list[dict[str, Any]] = []

        def read(place: int, index: int, number: int) -> dict[str, Any]:
            """The `number`-th sample that `__getitem__` asks its base class for."""
            if not self._mixed:
                keys = request.keys[place : place + 1]
                one = Request(np.array([index]), branch(keys, -number) if number else keys)
                return next(self._plain_samples(one, backend))
            if number or index != request.indices[place]:
                raise PackError(indexing.UNMIXED)
            if not mixed:
                mixed.extend(self._plain_samples(request, backend))
            return mixed[place]

        return indexing.through_getitem(self, request.indices.tolist(), read)

    def _plain_samples(self, request: Request, backend: Backend) -> Iterator[dict[str, Any]]:
        samples = unbatch(self._batch(request, backend))
        return map(self._transformed, samples, request.indices.tolist())

    def _transformed(self, sample: dict[str, Any], index: int) -> dict[str, Any]:
        if self.transform is None:
            return sample
        shapes = {
            name: value.shape
            for name, field in self._returned.items()
            if field.per_instance and isinstance(value := sample.get(name), torch.Tensor)
        }
        scaled = [name for name, field in self._returned.items() if field.normalize]
        tensors = [sample[name] for name in scaled if name in sample and self._normalizes]
        token = NORMALIZED.set([(t, t._version) for t in tensors if not t.is_inference()])
        try:
            result = self.transform(sample)
        except (RuntimeError, AssertionError) as error:  # a CPU build of torch asserts
            if "CUDA" in str(error) and torch.utils.data.get_worker_info():
                raise PackError(CUDA_IN_WORKER) from error
            raise
        finally:
            NORMALIZED.reset(token)
        if result is None:
            raise PackError(f"the transform returned None for sample {index}; return the sample")
        if not isinstance(result, dict):
            return result
        _check_instances(shapes, result)
        return Sample(result, sample.ragged if isinstance(sample, Sample) else {})

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        row = checked_index(index, len(self)) if not self._overridden else self._subclass_row(index)
        if (sample := indexing.of_running_batch(self, row, self._mixed)) is not None:
            return sample
        return next(self._plain_samples(self._request(np.array([row])), HostBackend()))

    def _subclass_row(self, index: SupportsIndex) -> int:
        """A subclass may have another length than the class of ours under it."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("reader."))
        return checked_index(index, ours.__len__(self))  # type: ignore[attr-defined]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[dict[str, Any]]:
        """What a `DataLoader` calls."""
        if isinstance(indices, indexing.SizedBatch):
            from reader.datasets.covering import covering

            return covering(self, indices.size).__getitems__(indices[:])
        if self._overridden and not self._mixed:
            return [self[index] for index in indices]
        rows = checked_indices(indices, len(self))

        def batch(memory: Memory | None) -> Batch:
            return self._batch(self._request(rows), HostBackend(memory))

        requests = (self._request(rows[group]) for group in self._groups(len(rows)))
        samples = (s for request in requests for s in self._samples(request, HostBackend()))
        return list(samples) if self._by_sample else LazySamples(samples, batch)


def _check_instances(before: dict[str, torch.Size], sample: dict[str, Any]) -> None:
    """Refuse a sample from which a transform has dropped instances in only some of its fields."""
    rows = {
        name: len(value)
        for name, shape in before.items()
        if isinstance(value := sample.get(name), torch.Tensor | np.ndarray)
        and value.ndim == len(shape)
        and len(value) <= shape[0]
    }
    if len(set(rows.values())) > 1:
        fewer, more = min(rows, key=rows.__getitem__), max(rows, key=rows.__getitem__)
        raise PackError(
            f"the transform left {rows[fewer]} {fewer!r} but {rows[more]} {more!r}; drop an "
            f"instance from all of {', '.join(rows)} (in SanitizeBoundingBoxes, with "
            "labels_getter), read fewer with fields=, or put reader.CleanInstances in augment="
        )


def checked_indices(indices: Any, size: int) -> Array:
    rows = np.asarray(indices)
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        advice = "; pass a sampler of batches as batch_sampler=" if rows.ndim == 2 else ""
        raise TypeError(f"a batch needs whole numbers as indices, got {indices!r}{advice}")
    checked_index(rows[rows.argmin()], size)
    checked_index(rows[rows.argmax()], size)
    return rows.astype(np.int64) % size
