"""What the arguments of torch's `DataLoader` mean to a `Loader`."""

import multiprocessing
from collections.abc import Callable, Mapping
from functools import partial
from multiprocessing.context import BaseContext
from typing import Any, NamedTuple

import torch
from torch.utils.data import default_collate, default_convert

from reader.arguments import MapDataset, whole_number
from reader.batches.collation import collate
from reader.datasets.routes import parts_of
from reader.machine import usable_cores

Collate = Callable[[Any], Any]


class Options(NamedTuple):
    """How batches are made, beyond the numbers of threads and workers."""

    collate: Collate | None = None
    pin_for: torch.device | None = None
    timeout: float = 0
    persistent: bool = True
    start_method: str | None = None
    init: Callable[[int], object] | None = None
    worker_info: bool = False  # whether torch's `get_worker_info` knows the workers


def chosen_collate(
    dataset: MapDataset, function: Collate | None, batched: bool, settings: Mapping[str, object]
) -> Collate | None:
    """None where the loader's own batches are the same. `settings` apply only to those."""
    if function is not None and not callable(function):
        raise TypeError(f"collate_fn is a function of a list of samples, not {function!r}")
    if batched and (function in (None, collate) or _stacks_alike(dataset, function)):
        return None
    if given := [name for name, value in settings.items() if value]:
        raise ValueError(
            f"{given[0]} applies to the batches that the Loader makes itself; leave out "
            f"{'collate_fn' if batched else 'batch_size=None'}, or {given[0]}"
        )
    return function if batched else partial(_alone, function or default_convert)


def _stacks_alike(dataset: MapDataset, function: Collate | None) -> bool:
    return function is default_collate and not any(
        part._by_sample or any(field.per_instance for field in part._returned.values())
        for part in parts_of(dataset)
    )


def _alone(function: Collate, samples: list[Any]) -> Any:
    return function(samples[0])


def threads_or_workers(
    num_workers: int, dataset: MapDataset, function: Collate | None
) -> tuple[int | None, int | None]:
    """Processes only for Python code of the user's. Without any, threads are faster."""
    if function or any(part._by_sample for part in parts_of(dataset)):
        return None, num_workers
    return min(num_workers, usable_cores()) or None, None


def prefetch_count(prefetch: int | None, factor: int | None, threads: int, makers: int) -> int:
    if factor is None:
        return threads + 1 if prefetch is None else whole_number("prefetch", prefetch, 1)
    if prefetch is not None:
        raise ValueError("prefetch_factor is prefetch for each worker; pass only one of the two")
    return whole_number("prefetch_factor", factor, 1) * makers + 1


def drawn_seed(generator: torch.Generator, seed: object, shared_order: bool) -> int:
    if not isinstance(generator, torch.Generator):
        raise TypeError(f"generator is a torch.Generator, not {generator!r}; a number is seed=")
    if seed != 0:
        raise ValueError("generator gives the seed; pass only one of the two")
    if shared_order:
        raise ValueError(
            "the ranks share one shuffled order, and their generators may differ; write seed=N in "
            "place of generator, with one N on all ranks"
        )
    return int(torch.randint(2**62, (), generator=generator, device=generator.device))


def pinning_device(pin_memory: bool, name: str, device: torch.device) -> str | None:
    """None where there is nothing to pin: no GPU, or batches that arrive on it."""
    if name and torch.device(name).type != "cuda":
        raise ValueError(f"memory is pinned only for CUDA; write device={name!r} in its place")
    pins = pin_memory and device.type == "cpu" and torch.cuda.is_available()
    return (name or "cuda") if pins else None


def checked_timeout(timeout: float) -> float:
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise ValueError(f"timeout is a number of seconds, or 0 for none; got {timeout!r}")
    return timeout


def start_method(context: str | BaseContext | None) -> str | None:
    name = context.get_start_method() if isinstance(context, BaseContext) else context
    if name is not None and name not in (known := multiprocessing.get_all_start_methods()):
        raise ValueError(f"multiprocessing_context is a context, or one of {known}; got {name!r}")
    return name
