"""Lets accelerate prepare a `Loader`. It is imported only once the program has imported accelerate.

accelerate has no way to register a loader. It passes over what is no `DataLoader`, and replaces
what is one by a stock loader over the same dataset. So three of its public functions are wrapped,
and do as before with all other objects.
"""

import copy
import sys
from collections.abc import Iterator
from functools import wraps
from types import ModuleType
from typing import Any

import accelerate
import torch
from accelerate.state import GradientState
from accelerate.utils import send_to_device, synchronize_rng_states

from reader.arguments import whole_number
from reader.errors import PackError
from reader.kernels.draws import key_of
from reader.loading.buckets import BucketSampler
from reader.loading.loader import Loader

_MESHES = ("device_mesh", "ds_device_mesh")  # with one, several processes may need the same batch


class PreparedLoader:
    """A `Loader` that tells accelerate where a pass ends. It has the loader's attributes."""

    use_stateful_dataloader = True  # so `save_state` and `load_state` include it
    end_of_dataloader = False
    remainder = 0  # if the last step has repeats, how many samples of all ranks come before them

    def __init__(self, loader: Loader, accelerator: accelerate.Accelerator | None) -> None:
        """Without an `accelerator`, it can only skip batches."""
        self._loader, self._tracked = loader, accelerator is not None
        self._skip: int | None = None
        self._device: torch.device | None = None
        self._non_blocking = bool(accelerator and accelerator.non_blocking)
        drawing = [sampler for sampler in loader._samplers if hasattr(sampler, "generator")]
        self._unseeded = [s for s in drawing if s.generator is None and self._tracked]
        self._generators = [s.generator for s in drawing if s.generator and loader._deals]

    def __getattr__(self, name: str) -> Any:
        if name == "_loader":  # while it is being copied
            raise AttributeError(name)
        return getattr(self._loader, name)

    @property
    def total_batch_size(self) -> int:
        batch_size = self.batch_size or getattr(self.batch_sampler, "batch_size", 1)
        return batch_size * self.world_size

    @property
    def total_dataset_length(self) -> int:
        return len(self.dataset)

    def __len__(self) -> int:
        return max(len(self._loader) - (self._skip or 0), 0)

    def __iter__(self) -> Iterator[Any]:
        loader, gradients = self._loader, GradientState()
        self._agree_on_order()
        self.end_of_dataloader, loader._skip = False, self._skip
        if self._tracked:
            gradients._add_dataloader(self)
        try:
            for batch in loader:
                self.end_of_dataloader = loader._last_step is not None
                self.remainder = loader._last_step or 0
                if self._device is not None:
                    batch = send_to_device(batch, self._device, non_blocking=self._non_blocking)
                yield batch
                del batch
        finally:
            if self._tracked:
                gradients._remove_dataloader(self)

    def _agree_on_order(self) -> None:
        """Ranks deal out one order, and a resumed run must find it again."""
        seed = int(key_of("sampler", self._loader.seed, self._loader._next[0]))
        for sampler in self._unseeded:
            sampler.generator = torch.Generator().manual_seed(seed)
        for generator in self._generators:
            synchronize_rng_states(["generator"], generator)


def _prepared(accelerator: accelerate.Accelerator, given: Any, placement: bool | None) -> Any:
    if isinstance(given, Loader):
        given = PreparedLoader(_for_rank(given, accelerator), accelerator)
        if accelerator.device_placement if placement is None else placement:
            given._device = accelerator.device
    if isinstance(given, PreparedLoader) and given not in accelerator._dataloaders:
        accelerator._dataloaders.append(given)
    return given


def _for_rank(given: Loader, accelerator: accelerate.Accelerator) -> Loader:
    """A copy that takes this process's share, once, also if it was made before the ranks were."""
    loader = copy.copy(given)
    divided = loader._placed or any(map(_divides, loader._samplers))
    if not loader._placed:
        if any(getattr(accelerator.state, name, None) is not None for name in _MESHES):
            raise PackError(
                "with a device mesh, pass the Loader its data-parallel rank= and world_size="
            )
        loader.rank, loader.world_size = accelerator.process_index, accelerator.num_processes
    if (ranks := loader.world_size) == 1:
        return loader
    if accelerator.split_batches:
        if not loader.batch_size or loader.batch_size % ranks:
            raise PackError(
                f"split_batches needs a batch_size that {ranks} processes can share, and no "
                "batch_sampler; leave it out, and give the batch size of one process"
            )
        loader.batch_size //= ranks
    loader._deals = bool(loader._samplers) and not divided
    even = accelerator.even_batches and loader._even is not False
    loader._even, loader._pads = even, even and (loader._deals or not loader._samplers)
    return loader


def _divides(sampler: object) -> bool:
    """Whether it gives each rank other samples already."""
    return any(getattr(sampler, name, 1) > 1 for name in ("num_replicas", "world_size"))


def _check_stock(loader: Any, ranks: int) -> None:
    for sampler in (getattr(loader, name, None) for name in ("sampler", "batch_sampler")):
        ours = type(sampler).__module__.startswith("reader.")
        if ranks > 1 and ours and (_divides(sampler) or isinstance(sampler, BucketSampler)):
            raise PackError(
                f"accelerate would deal out the batches of a {type(sampler).__name__}, which does "
                "that itself; write reader.Loader in place of DataLoader"
            )


def install() -> None:
    owner, skip = accelerate.Accelerator, accelerate.skip_first_batches
    prepare, prepare_loader = owner.prepare, owner.prepare_data_loader

    @wraps(prepare)
    def prepare_all(self: Any, *objects: Any, device_placement: Any = None) -> Any:
        placements = dict(enumerate(device_placement or ()))
        ready = [_prepared(self, one, placements.get(n)) for n, one in enumerate(objects)]
        return prepare(self, *ready, device_placement=device_placement)

    @wraps(prepare_loader)
    def prepare_one(
        self: Any, data_loader: Any, device_placement: Any = None, *rest: Any, **named: Any
    ) -> Any:
        if isinstance(data_loader, Loader | PreparedLoader):
            return _prepared(self, data_loader, device_placement)
        _check_stock(data_loader, self.num_processes)
        return prepare_loader(self, data_loader, device_placement, *rest, **named)

    @wraps(skip)
    def skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
        if not isinstance(dataloader, Loader | PreparedLoader):
            return skip(dataloader, num_batches)
        if isinstance(dataloader, Loader):
            dataloader = PreparedLoader(dataloader, None)
        rest = copy.copy(dataloader)
        rest._skip = (rest._skip or 0) + whole_number("num_batches", num_batches, 0)
        return rest

    owner.prepare, owner.prepare_data_loader = prepare_all, prepare_one
    # Scripts import this function by name, often before they import reader.
    for module in [module for module in sys.modules.copy().values() if type(module) is ModuleType]:
        for name in [name for name, value in vars(module).copy().items() if value is skip]:
            setattr(module, name, skip_first_batches)
