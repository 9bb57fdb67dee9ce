"""`Loader`: batches made by threads, ahead of the training loop."""

import itertools
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, Literal, cast

import numpy as np
import torch

from reader.batches.collation import CUDA_IN_WORKER, Batch
from reader.batches.device import DeviceBackend
from reader.batches.host import HostBackend
from reader.batches.memory import ReusedMemory
from reader.batches.pictures import Layout
from reader.batches.resident import ResidentBackend
from reader.caching import cached
from reader.datasets.base import BatchReader, checked_indices
from reader.datasets.routes import base_of
from reader.errors import PackError
from reader.kernels.draws import key_of, keys_at
from reader.loading.batching import make_batch
from reader.loading.ranks import RankShare, placement
from reader.loading.read_ahead import BatchIndices, ReadAhead
from reader.machine import usable_cores
from reader.pickles import Pickled, public
from reader.store.pack import store_of

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


@public
class Loader(Pickled):
    """Iterates over a dataset in batches. Each pass is the next epoch.

    It uses threads, not processes, and no shared memory. Order and random draws depend only on
    `seed`, the epoch and a sample's position in it. A batch is never overwritten while anything
    refers to it. docs/reader.md describes every argument.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | Literal["block"] = False,
        *,
        seed: int = 0,
        drop_last: bool = False,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        device: str | torch.device | int | None = None,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        resident: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool = True,
        pad: int | None = None,
    ) -> None:
        if isinstance(dataset, str | os.PathLike):
            raise TypeError(f"Loader takes a dataset: pass reader.Dataset({dataset!r})")
        if shuffle not in (False, True, "block"):
            raise ValueError(f'shuffle is False, True or "block", got {shuffle!r}')
        if bool(shuffle) + (sampler is not None) + (batch_sampler is not None) > 1:
            raise ValueError("shuffle, sampler and batch_sampler each set the order; pass only one")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler makes the batches; leave out batch_size and drop_last")
        if dtype is not None and dtype not in _DTYPES:
            raise ValueError(
                f"dtype is one of {_DTYPES}, not {dtype!r}; for integers, read with normalize=False"
            )
        if pad is not None and (isinstance(pad, bool) or not isinstance(pad, int) or pad < 1):
            raise ValueError(f"pad is a whole number such as 32, or 1 for no rounding; got {pad!r}")
        self.threads = 0 if resident else min(usable_cores(), 8) if threads is None else threads
        self.prefetch = self.threads + 1 if prefetch is None else prefetch
        if batch_size < 1 or self.threads < 0 or self.prefetch < 1:
            raise ValueError("batch_size and prefetch must be at least 1, and threads at least 0")
        self.dataset, self.batch_size, self.shuffle, self.seed = dataset, batch_size, shuffle, seed
        self.sampler, self.batch_sampler, self.drop_last = sampler, batch_sampler, drop_last
        self.rank, self.world_size = placement(rank, world_size)
        self.device = _device(device)
        self._even, self._resident = even, resident
        self._layout = (str(dtype).removeprefix("torch.") if dtype else None), channels_last, pad
        self._next = self._consumed = (0, 0)  # epoch, position
        self._told = 0  # the epoch last passed to the samplers
        _ = self._backend, self._ahead  # whatever they refuse, they refuse now

    @cached
    def _share(self) -> RankShare:
        ranks = self.rank, self.world_size
        return RankShare(len(self.dataset), self.batch_size, *ranks, self.drop_last, self._even)

    @cached
    def _ahead(self) -> ReadAhead:
        return ReadAhead(self.dataset, self._share, self.shuffle)

    @cached
    def _backend(self) -> HostBackend:
        layout, base = Layout(*self._layout), base_of(self.dataset)
        if self._resident:
            if not isinstance(base, BatchReader):
                raise PackError("resident=True needs one of reader's datasets, or a Subset of one")
            return ResidentBackend(layout, self.device, store_of(base.pack), base._stored())
        if self.device.type != "cpu":
            return DeviceBackend(layout, self.device)
        return HostBackend(ReusedMemory(spares=self.prefetch + 3), layout)

    @property
    def _samplers(self) -> list[Any]:
        inner = getattr(self.batch_sampler, "sampler", None)
        return [s for s in (self.sampler, self.batch_sampler, inner) if s is not None]

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(cast(Sized, self.batch_sampler))
        if self.sampler is not None:
            whole, rest = divmod(len(cast(Sized, self.sampler)), self.batch_size)
            return whole + bool(rest and not self.drop_last)
        return self._share.count()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass epoch `epoch`. A loaded state of that epoch keeps its position."""
        if epoch != self._next[0]:
            self._next = (epoch, 0)
        self._consumed = self._next

    def state_dict(self) -> dict[str, Any]:
        """How far the caller has come: batches consumed count, prefetched ones do not."""
        epoch, position = self._consumed
        return {"epoch": epoch, "position": position, "seed": self.seed, **self._identity()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`, on any number of ranks."""
        if not state.keys() >= {"epoch", "position", "seed"}:
            raise PackError("this is not the state of a Loader; pass what state_dict returned")
        for key, value in self._identity().items():
            if state.get(key) != value:
                raise PackError(
                    f"this state was saved with {key} {state.get(key)!r}, and the loader has "
                    f"{value!r}; use the same, or start the next epoch with set_epoch"
                )
        self.seed = int(state["seed"])
        self._next = self._consumed = (int(state["epoch"]), int(state["position"]))

    def _identity(self) -> dict[str, Any]:
        """All that the order depends on, apart from the seed."""
        identity = {
            "samples": self._share.size,
            "shuffle": "sampler" if self._samplers else self.shuffle,
        }
        if self.shuffle == "block":
            identity |= {"global_batch": self._share.global_batch, "span": self._ahead.per_span}
        return identity

    def __iter__(self) -> Iterator[Batch]:
        epoch, start = self._next
        self._next = (epoch + 1, 0)
        steps = self._sampled(epoch, start) if self._samplers else self._ordered(epoch, start)
        # A sampler's positions count from 0 on each rank, so there the rank keeps draws apart.
        key = key_of("draws", self.seed, epoch, self.rank if self._samplers else 0)
        with closing(steps), closing(self._made(steps, key)) as batches:
            for batch, position, last in batches:
                self._consumed = (epoch + 1, 0) if last else (epoch, position)
                yield self._backend.deliver(batch)
                del batch  # so that its buffer can be reused as soon as the caller lets go
        self._consumed = self._next

    def _ordered(self, epoch: int, start: int) -> Generator[BatchIndices, None, None]:
        return self._ahead.batches(self._ahead.order(key_of("order", self.seed, epoch)), start)

    def _sampled(self, epoch: int, start: int) -> Generator[BatchIndices, None, None]:
        told, self._told = self._told, epoch
        for sampler in self._samplers:
            # An epoch that the caller has set on the sampler itself is left alone.
            if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", told) == told:
                sampler.set_epoch(epoch)
        batches = self.batch_sampler
        if batches is None:
            sampler = cast(Iterable[int], self.sampler)
            batches = torch.utils.data.BatchSampler(sampler, self.batch_size, self.drop_last)
        position = 0
        for batch in batches:
            indices = checked_indices(list(batch), self._share.size)
            first, position = position, position + len(indices)
            if position > start:
                yield BatchIndices(indices, np.arange(first, position, dtype=np.int64), position)

    def _made(self, steps: Iterator[BatchIndices], key: np.uint64) -> Any:
        """Each step's batch, the position after it, and whether it is the last."""

        def make(step: BatchIndices) -> Batch:
            return make_batch(
                self.dataset, step.indices, keys_at(key, step.positions), self._backend
            )

        if not self.threads:
            for step, following in itertools.pairwise(itertools.chain(steps, [None])):
                if step:
                    yield make(step), step.done, following is None
            return
        pool = ThreadPoolExecutor(self.threads, thread_name_prefix="reader.Loader")
        pending: deque[tuple[Future[Batch], int]] = deque()

        def submit(count: int) -> None:
            for step in itertools.islice(steps, count):
                pending.append((pool.submit(make, step), step.done))

        try:
            submit(self.prefetch)
            while pending:
                batch, after = pending[0][0].result(), pending.popleft()[1]
                submit(1)
                yield batch, after, not pending
                del batch
        finally:
            pool.shutdown(cancel_futures=True)


def _device(wanted: str | torch.device | int | None) -> torch.device:
    device = torch.device("cpu" if wanted is None else wanted)
    if device.type != "cuda":
        return device
    if torch.utils.data.get_worker_info():
        raise PackError(CUDA_IN_WORKER)
    if not torch.cuda.is_available():
        raise PackError('torch finds no CUDA device; install a CUDA build, or pass device="cpu"')
    # The current device is per thread, so it is fixed here for the loader's threads.
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())
