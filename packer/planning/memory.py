"""How much memory a worker needs for volumes, so that no more workers start than fit."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from packer.errors import Unreadable
from packer.files.locators import Locator
from packer.formats.interface import Header
from packer.planning.field_plan import FieldPlan
from packer.runners.pool import Runner
from packer.sources.pictures.probing import ProbeFailure, Prober
from packer.sources.source import SourcePicture
from packer.sources.volume import Stack, volumes_in

_UNPACKED = 10  # times a compressed scan's size, to hold it and its voxels


def probed_within(
    runner: Runner, prober: Prober, files: Sequence[Locator]
) -> list[Header | ProbeFailure]:
    """Before their headers are read, only the files' sizes hint at the memory that they need."""
    largest = 0
    for file in files:
        with suppress(Unreadable, OSError):
            largest = max(largest, file.signature().size)
    runner.fit(_UNPACKED * largest)
    return prober(files)


def source_bytes(
    plans: Mapping[str, FieldPlan], pictures: Mapping[str, Sequence[SourcePicture]]
) -> np.ndarray:
    """For each case: its voxels before any resampling, which is what takes the time."""
    costs = [
        [
            sum(_bytes(stack, plan.dtype) for stack in volume.stacks)
            for volume in volumes_in(pictures[name])
        ]
        for name, plan in plans.items()
    ]
    return np.asarray(np.sum(costs, axis=0, dtype=np.int64))


def peak_bytes(
    plans: Mapping[str, FieldPlan], pictures: Mapping[str, Sequence[SourcePicture]]
) -> int:
    """For the largest case: all its fields, and the work on one of them."""
    resident, work = [], []
    for name, plan in plans.items():
        volumes, field = volumes_in(pictures[name]), plan.field()
        count = np.array([math.prod(volume.grid.size) for volume in volumes]) * plan.channels
        stored = count * np.dtype(plan.dtype).itemsize
        reading = [max(_reading(stack, plan) for stack in volume.stacks) for volume in volumes]
        writing = 2 * stored if field.encoded else count * np.dtype(field.stored_dtype).itemsize
        resident.append(stored)
        work.append(np.maximum(reading + stored, writing))
    return int((np.sum(resident, axis=0) + np.max(work, axis=0)).max())


def _reading(stack: Stack, plan: FieldPlan) -> int:
    """The file's bytes, its array and ours. Whole numbers are often saved as float32."""
    widest = np.result_type(stack.slices[0].header.dtype, np.float32).name
    return 2 * _bytes(stack, widest) // len(stack.files) + _bytes(stack, plan.dtype)


def _bytes(stack: Stack, dtype: str) -> int:
    return math.prod(stack.grid.size) * stack.channels * np.dtype(dtype).itemsize
