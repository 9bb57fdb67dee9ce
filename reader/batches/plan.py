"""`Plan`: calls the compiled planner for one batch, and keeps what it has made alive."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from reader.augment.program import Program
from reader.caching import cached
from reader.errors import REPAIR, PackError
from reader.kernels.jit import MissingStage
from reader.kernels.masks import DamagedMask
from reader.kernels.planner import records
from reader.kernels.planner.drawing import plan_batch
from reader.kernels.planner.table import PLANNING
from reader.kernels.records import Record

Array = np.ndarray
DAMAGED_MASK = f"a stored mask does not cover its picture; {REPAIR}"
_SPARE_BYTES = 4096
# Between a voxel's index (d, h, w) and its centre (x, y, z).
_FROM_VOXEL = np.array([[0, 0, 1, 0.5], [0, 1, 0, 0.5], [1, 0, 0, 0.5], [0, 0, 0, 1]])
_TO_VOXEL = np.linalg.inv(_FROM_VOXEL)


class Job(Protocol):
    """What the planner does for one field, once the steps are drawn."""

    def prepare(self, plan: "Plan") -> tuple[int, int]:
        """The addresses of its stage and of a fresh argument."""


class Inputs(NamedTuple):
    """What a program's steps need to know of the samples."""

    keys: Array  # contiguous
    sampled: bool
    extents: Array  # of the grid's pictures
    affines: Array | None = None  # of volumes
    labelled: Array | None = None  # see `records.Planning`
    counts: Array | None = None
    boxes: Array | None = None
    classes: Array | None = None


def address_of(array: Array | None) -> int:
    return 0 if array is None else array.ctypes.data


class Plan:
    def __init__(self, program: Program, inputs: Inputs, jobs: Sequence[Job]) -> None:
        self.program, self.inputs = program, inputs
        self.count, self.axes = len(inputs.extents), inputs.extents.shape[1] - 2
        while True:
            try:
                self._run(jobs)
                return
            except MissingStage:
                PLANNING.compile_missing()
            except records.ArenaFull:
                program.arena_bytes = 2 * len(self.arena) // self.count
            except records.CropTooLarge:
                raise self._too_large() from None
            except DamagedMask:
                raise PackError(DAMAGED_MASK) from None

    def _run(self, jobs: Sequence[Job]) -> None:
        program, inputs = self.program, self.inputs
        self.arena = np.empty(self.count * program.arena_bytes + _SPARE_BYTES, np.uint8)
        self._start = self._free = address_of(self.arena)
        self.address = self.allocate(records.Planning.layout.size)
        self.samples_address = self.allocate(self.count * records.Drawn.dtype.itemsize)
        stages = [address for job in jobs for address in job.prepare(self)]
        listed = self.allocate(8 * len(stages))
        struct.pack_into(f"{len(stages)}q", self.arena.data, listed - self._start, *stages)
        records.Planning.layout.pack_into(
            self.arena.data, 0, self._free, self._start + len(self.arena), self.samples_address,
            self.count, self.axes, inputs.sampled, PLANNING.address, address_of(inputs.labelled),
            address_of(inputs.counts), address_of(inputs.affines), address_of(inputs.boxes),
            address_of(inputs.classes),
        )  # fmt: skip
        steps, keys = program.address, inputs.keys
        plan_batch(self.address, steps, len(program.rows), keys, inputs.extents, listed, len(jobs))

    def allocate(self, size: int) -> int:
        """The address of so many bytes of the arena."""
        self._free += size
        if self._free > self._start + len(self.arena):
            raise records.ArenaFull
        return self._free - size

    def new(self, kind: type[Record], *members: object) -> int:
        """The address of a new record in the arena."""
        address = self.allocate(kind.layout.size)
        kind.layout.pack_into(self.arena.data, address - self._start, *members)
        return address

    def members(self, kind: type[Record], address: int) -> tuple[Any, ...]:
        return kind.layout.unpack_from(self.arena.data, address - self._start)

    def array(self, address: int, dtype: DTypeLike, *shape: int) -> Array:
        """A view of the arena, with a row for each sample."""
        return np.ndarray((self.count, *shape), dtype, self.arena, address - self._start)

    @property
    def samples(self) -> Array:
        return self.array(self.samples_address, records.Drawn.dtype)

    def _too_large(self) -> Exception:
        sample = self.samples[self.samples["step"].argmin()]
        crop, picture = (
            "x".join(f"{side:.0f}" for side in sample[name][self.axes - 1 :: -1])
            for name in ("size", "note")
        )
        draw = self.program.rows[-sample["step"]].draw
        assert draw and draw.too_large
        return draw.too_large(crop, picture)

    def read(self, addresses: Array, dtype: np.dtype) -> Array:
        """The records at some addresses in the arena."""
        places = (addresses - self._start)[:, None] + np.arange(dtype.itemsize)
        return self.arena.take(places, mode="clip").view(dtype)[:, 0]

    @cached
    def sizes(self) -> Array:
        """Of the grid's pictures after the steps, as (h, w) or (d, h, w)."""
        return self.samples["size"][:, self.axes - 1 :: -1].astype(np.int64)

    def affines(self) -> Array:
        """Of volumes: from each sample's present voxel (d, h, w, 1) to millimetres."""
        matrix = np.zeros((self.count, 4, 4))
        matrix[:, :3], matrix[:, 3, 3] = self.samples["matrix"].swapaxes(1, 2), 1
        return self.inputs.affines @ _TO_VOXEL @ np.linalg.inv(matrix) @ _FROM_VOXEL
