"""`Loader`: batches made by threads or processes, ahead of the training loop."""

import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from dataclasses import replace
from multiprocessing.context import BaseContext
from typing import Any, Literal, cast

import torch

from reader.arguments import MapDataset, check_dataset, checked_seed, whole_number
from reader.batches.backend import Backend
from reader.batches.collation import Batch
from reader.batches.device import DeviceBackend
from reader.batches.host import HostBackend
from reader.batches.memory import ReusedMemory
from reader.batches.pictures import Layout
from reader.batches.resident import ResidentBackend
from reader.batches.torch_remaps import widest_float
from reader.caching import Pickled, cached
from reader.datasets.dataset import Dataset
from reader.datasets.routes import Foreign, as_ours, base_of, fingerprint, parts_of, rows_hash
from reader.errors import PackError
from reader.kernels.draws import key_of
from reader.loading import options, sampled
from reader.loading.making import BatchMaker, checked_device, made, thread_count
from reader.loading.orders import Dealing
from reader.loading.ranks import RankShare, placement
from reader.loading.read_ahead import BatchIndices, ReadAhead
from reader.loading.tuples import as_given
from reader.store.pack import store_of

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
_ADVICE = {
    "data": ". It is another pack, another version of it, or another subset or mixture",
    "rows": ". It is another subset",
    "ranks": ". With shuffle=True in place of a sampler, any number of ranks can go on",
}


class Loader(Pickled):
    """Iterates over a map-style `dataset` in batches, which are dicts. Each pass is the next epoch.

    Order and random draws depend only on `seed`, the epoch and a sample's position in it. A batch
    is never overwritten while anything refers to it.

    - `batch_size` is per rank, and `drop_last` leaves out a last, smaller batch.
    - `shuffle` is False, True, "block" for a slow disk, or "shards" for many machines that read a
      URL. A torch `sampler` or `batch_sampler` may give the order instead.
    - `threads` make the batches: by default one for each core, up to 8, and with 0 the caller's
      own. `workers` gives processes in their place, which suits a Python transform. `prefetch`
      batches are made ahead.
    - `device` is where batches arrive. With `resident`, all pixels are kept there.
    - `dtype` and `channels_last` set the images' float type and memory format. `pad` stacks
      pictures of different sizes, at sides that are multiples of it.
    - `rank` and `world_size` default to those of torch.distributed. With `even`, all ranks take
      equally many steps, even if a sample must repeat. That is the default with `shuffle`; without
      it, each sample comes exactly once.

    The other arguments are those of torch's `DataLoader`:

    - `num_workers` gives processes if there is Python code to run, and else threads. The processes
      start anew in each pass, unless `persistent_workers` is set. `multiprocessing_context` starts
      them, and each first calls `worker_init_fn`. `prefetch_factor` is `prefetch` for each.
    - `collate_fn` makes the batch from a list of samples. With `batch_size=None` there are no
      batches, and samples come one by one.
    - `pin_memory` pins batches for the current GPU, or for `pin_memory_device`.
    - `generator` gives the seed. `timeout` limits the wait for a batch, in seconds. Batches keep
      their order whatever `in_order` is.
    """

    workers: int | None = None
    _trace: int | None = None  # a checksum of the sampler's indices that were consumed
    _dealing: list[int] | None = None  # of the epoch under way, which other ranks may have begun
    # For `preparing.py`:
    _pads = False  # see `RankShare`
    _deals = False  # all ranks have the same sampler, and take its batches in turn
    _skip: int | None = None  # the next pass begins at this batch of its epoch
    _last_step: int | None = None  # while the caller has a pass's last batch, its `fresh`

    def __init__(
        self,
        dataset: MapDataset,
        batch_size: int | None = 1,
        shuffle: bool | Literal["block", "shards"] | None = False,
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
        even: bool | None = None,
        pad: int | None = None,
        workers: int | None = None,
        num_workers: int | None = None,
        collate_fn: options.Collate | None = None,
        pin_memory: bool = False,
        pin_memory_device: str = "",
        persistent_workers: bool | None = None,
        prefetch_factor: int | None = None,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        generator: torch.Generator | None = None,
        timeout: float = 0,
        in_order: bool = True,
    ) -> None:
        check_dataset("Loader", dataset)
        _check_classes(dataset)
        seed = checked_seed("seed", seed)
        batch_size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
        shuffle = False if shuffle is None else shuffle
        for name, given in {"sampler": sampler, "batch_sampler": batch_sampler}.items():
            if isinstance(given, type | str | int | float):
                raise TypeError(f"{name} is an iterable of indices, not {given!r}")
        if shuffle not in (False, True, "block", "shards"):
            raise ValueError(f'shuffle is False, True, "block" or "shards", got {shuffle!r}')
        if bool(shuffle) + (sampler is not None) + (batch_sampler is not None) > 1:
            raise ValueError("shuffle, sampler and batch_sampler each set the order; pass only one")
        if batch_sampler is not None and (batch_size not in (1, None) or drop_last):
            raise ValueError("batch_sampler makes the batches; leave out batch_size and drop_last")
        if dtype is not None and dtype not in _DTYPES:
            raise ValueError(
                f"dtype is one of {_DTYPES}, not {dtype!r}; for integers, read with normalize=False"
            )
        ours = not all(isinstance(part, Foreign) for part in parts_of(dataset))
        if (dtype or channels_last) and not ours:
            warnings.warn(
                "dtype and channels_last change only the images of reader's datasets", stacklevel=2
            )
        if pad is not None and (isinstance(pad, bool) or not isinstance(pad, int) or pad < 1):
            raise ValueError(f"pad is a whole number such as 32, or 1 for no rounding; got {pad!r}")
        self.device = checked_device(device)
        settings = {
            "device": self.device.type != "cpu", "resident": resident, "dtype": dtype,
            "channels_last": channels_last, "pad": pad,
        }  # fmt: skip
        batched = batch_size is not None or batch_sampler is not None
        collate = options.chosen_collate(dataset, collate_fn, batched, settings)
        if num_workers is not None:
            if threads is not None or workers is not None:
                raise ValueError("num_workers chooses between threads and workers; pass only one")
            num_workers = whole_number("num_workers", num_workers, 0)
            if not resident:
                threads, workers = options.threads_or_workers(num_workers, dataset, collate)
        self.workers = workers = None if workers is None else whole_number("workers", workers, 0)
        self.threads = threads = thread_count(threads, workers, resident)
        self.prefetch = options.prefetch_count(
            prefetch, prefetch_factor, threads, workers or threads
        )
        self.num_workers = num_workers or workers or 0
        self.collate_fn, self.pin_memory = collate_fn, pin_memory
        pin_for = options.pinning_device(pin_memory, pin_memory_device, self.device)
        self._options = options.Options(
            collate,
            pin_for=checked_device(pin_for) if pin_for else None,
            timeout=options.checked_timeout(timeout),
            persistent=num_workers is None if persistent_workers is None else persistent_workers,
            start_method=options.start_method(multiprocessing_context),
            init=worker_init_fn,
            worker_info=bool(num_workers or worker_init_fn),
        )
        self.rank, self.world_size = placement(rank, world_size)
        self._placed = rank is not None or world_size is not None
        if generator is not None:
            seed = options.drawn_seed(generator, seed, bool(shuffle) and self.world_size > 1)
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.batch_size = batch_size if batch_sampler is None else None
        self._sampler, self.batch_sampler = sampler, batch_sampler
        if dtype == torch.float64 and widest_float(self.device) != dtype:
            raise ValueError(f"{self.device.type} has no float64; leave out dtype")
        self._even, self._resident = even, resident
        self._layout = (str(dtype).removeprefix("torch.") if dtype else None), channels_last, pad
        self._next = self._consumed = (0, 0)  # epoch, position
        self._told = 0  # the epoch last passed to the samplers
        _ = self._backend, self._ahead  # whatever they refuse, they refuse now

    @cached
    def _share(self) -> RankShare:
        ranks = self.rank, self.world_size
        even = bool(self.shuffle) if self._even is None else self._even
        drops = self.drop_last or getattr(self.batch_sampler, "drop_last", False)
        ends = drops, even, self.shuffle == "shards", self._even is None and not even, self._pads
        return RankShare(len(self.dataset), self.batch_size or 1, *ranks, *ends)

    @cached
    def _ahead(self) -> ReadAhead:
        return ReadAhead(self.dataset, self._share, self.shuffle)

    @cached
    def _backend(self) -> Backend:
        layout, base = Layout(*self._layout), as_ours(base_of(self.dataset))
        if self._resident:
            names = base._stored()
            return ResidentBackend(layout, self.device, store_of(base.pack), names, base._by_sample)
        if self.device.type != "cpu":
            return DeviceBackend(layout, self.device)
        return HostBackend(ReusedMemory(spares=self.prefetch + 3), layout)

    @cached
    def _maker(self) -> BatchMaker:
        return BatchMaker(self.workers, self._options)

    @cached
    def _rows(self) -> str:
        return rows_hash(self.dataset)

    @property
    def sampler(self) -> Any:
        """The one that was given, or else a view of the loader's own order, with `set_epoch`."""
        own = self._sampler is None and self.batch_sampler is None
        return _OwnOrder(self) if own else self._sampler

    @property
    def _samplers(self) -> list[Any]:
        inner = getattr(self.batch_sampler, "sampler", None)
        return [s for s in (self._sampler, self.batch_sampler, inner) if s is not None]

    def _follow_length(self) -> None:
        """Scripts add and drop samples between epochs. Workers would keep the old ones."""
        if len(self.dataset) != self._share.size:
            for name in ("_share", "_ahead", "_rows", "_maker"):
                vars(self).pop(name, None)

    def __len__(self) -> int:
        self._follow_length()
        if self.batch_sampler is not None:
            count = len(cast(Sized, self.batch_sampler))
        elif self._sampler is not None:
            whole, rest = divmod(len(cast(Sized, self._sampler)), self._share.batch_size)
            count = whole + bool(rest and not self.drop_last)
        else:
            return self._share.count()
        return replace(self._share, size=count, batch_size=1).count() if self._deals else count

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass epoch `epoch`. A loaded state of that epoch keeps its position."""
        if epoch != self._next[0]:
            self._next = (epoch, 0)
        self._consumed = self._next

    def state_dict(self) -> dict[str, Any]:
        """How far the caller has come: batches consumed count, prefetched ones do not."""
        epoch, position = self._consumed
        state: dict[str, Any] = {"epoch": epoch, "position": position, "seed": self.seed}
        state |= self._identity() | self._identity_in_epoch()
        # Each rank has its own indices, and draws with replacement need no particular order.
        if state.get("ranks") == 1 and not any(
            getattr(s, "replacement", 0) for s in self._samplers
        ):
            state["trace"] = self._trace if position else None
        if self.shuffle == "shards":
            state["dealing"] = self._dealing if position else None
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`, on any number of ranks."""
        if not isinstance(state, Mapping) or not state.keys() >= {"epoch", "position", "seed"}:
            raise PackError("this is not the state of a Loader; pass what state_dict returned")
        position, identity = int(state["position"]), self._identity()
        if position:  # earlier releases saved fewer of these
            identity |= {k: v for k, v in self._identity_in_epoch().items() if k in state}
        for key, value in identity.items():
            if state.get(key) != value:
                raise PackError(
                    f"this state was saved with {key} {state.get(key)!r}, and the loader has "
                    f"{value!r}; use the same, or start the next epoch with set_epoch"
                    + _ADVICE.get(key, "")
                )
        if position and self._samplers:
            sampler = getattr(self.batch_sampler, "sampler", self._sampler)
            ranks = sampled.ranks_of(self._samplers, self.world_size)
            sampled.check_position(sampler, position, doubtful=ranks > 1 and "ranks" not in state)
        self.seed, self._trace = state["seed"], state.get("trace")
        self._dealing = state.get("dealing")
        self._next = self._consumed = (state["epoch"], position)

    def _identity(self) -> dict[str, Any]:
        """What the order of every epoch depends on, apart from the seed."""
        identity = {
            "samples": self._share.size,
            "shuffle": "sampler" if self._samplers else self.shuffle,
        }
        if self.shuffle == "block":
            identity |= {"global_batch": self._share.global_batch, "span": self._ahead.per_span}
        return identity

    def _identity_in_epoch(self) -> dict[str, Any]:
        """What else a position in mid-epoch depends on."""
        identity: dict[str, Any] = {"data": fingerprint(self.dataset), "rows": self._rows}
        if self._samplers:
            identity["ranks"] = sampled.ranks_of(self._samplers, self.world_size)
            identity["sampler"] = sampled.description(self._samplers)
        return identity

    def __iter__(self) -> Iterator[Batch]:
        self._follow_length()
        (epoch, start), skip, self._skip = self._next, self._skip, None
        start = start if skip is None else 0
        # A sampler's positions count from 0 on each rank, so there the rank keeps draws apart.
        key = key_of("draws", self.seed, epoch, self.rank if self._samplers else 0)
        with self._maker.one_pass(self.dataset, self._backend, key) as make:
            self._next = (epoch + 1, 0)
            steps = self._sampled(epoch, start) if self._samplers else self._ordered(epoch, start)
            wanted = itertools.islice(steps, skip, None)
            batches = made(make, wanted, key, self.threads, self.prefetch, self._options.timeout)
            with closing(steps), closing(batches):
                for batch, step, last in batches:
                    # With even=False, other ranks may take one more step.
                    ended = last if self._samplers else step.done == self._share.size
                    self._consumed = (epoch + 1, 0) if ended else (epoch, step.done)
                    self._trace, self._last_step = step.trace, step.fresh if last else None
                    yield as_given(self._backend.deliver(batch))
                    del batch  # so that its buffer can be reused as soon as the caller lets go
        self._consumed = self._next

    def _ordered(self, epoch: int, start: int) -> Generator[BatchIndices, None, None]:
        self._dealing = self._dealing if start and self._dealing else list(self._ahead.dealing)
        order = self._ahead.order(key_of("order", self.seed, epoch), Dealing(*self._dealing))
        return self._ahead.batches(order, start)

    def _sampled(self, epoch: int, start: int) -> Generator[BatchIndices, None, None]:
        told, self._told = self._told, epoch
        for sampler in self._samplers:
            # An epoch that the caller has set on the sampler itself is left alone.
            if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", told) == told:
                sampler.set_epoch(epoch)
        batches = self.batch_sampler
        if batches is None:
            sampler = cast(Iterable[int], self._sampler)
            batches = sampled.in_batches(sampler, self._share.batch_size, self.drop_last, start)
        steps = sampled.sampled_batches(batches, self._share.size, start, self._trace)
        return sampled.dealt(steps, self._share) if self._deals else steps


class _OwnOrder:
    """A loader's order in the form of a sampler: this rank's indices in the next pass."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self.set_epoch = loader, loader.set_epoch

    def __len__(self) -> int:
        return sum(len(positions) for positions, _ in self._loader._share.positions(0))

    def __iter__(self) -> Iterator[int]:
        loader, ahead = self._loader, self._loader._ahead
        order = ahead.order(key_of("order", loader.seed, loader._next[0]), Dealing(*ahead.dealing))
        for positions, _ in loader._share.positions(0):
            yield from order(positions).tolist()


def _check_classes(dataset: MapDataset) -> None:
    """Each pack numbers its own classes, so the parts of a `ConcatDataset` may disagree."""
    names: dict[int, str] = {}
    for part in parts_of(dataset):
        kinds = {field.kind for field in part._returned.values()}
        if isinstance(part, Dataset) and kinds & {"label", "mask"} and not part._by_sample:
            for label, name in part.classes.items():
                if name != str(label) and names.setdefault(label, name) != name:
                    raise PackError(
                        f"label {label} is {name!r} in {part.pack.path}, but {names[label]!r} in "
                        "another part of the dataset; use a reader.Mixture, which matches classes "
                        "by name, or build both with one list of classes"
                    )
