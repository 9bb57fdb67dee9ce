"""`SuperResolutionDataset`: a random crop of a large picture, and the same crop made smaller."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import msgspec
import numpy as np

from reader.arguments import MapDataset, checked_seed, whole_number
from reader.augment.containers import views_of
from reader.augment.crops import too_large
from reader.augment.program import Draw, Program, StepRow
from reader.augment.step import Augment, Size, lower, numbers, size_pair
from reader.batches.collation import Batch
from reader.batches.fields import FieldReader, Reading
from reader.batches.host import HostBackend
from reader.batches.memory import Memory
from reader.batches.passes import WIDER, Passes
from reader.batches.pictures import Pictures
from reader.batches.plan import Plan
from reader.batches.rows import Rows
from reader.caching import cached
from reader.datasets.base import Origin, Request, Transform
from reader.datasets.dataset import Derived, warn_of_small_windows
from reader.datasets.routes import origins, rows_in_base
from reader.datasets.transforms import check_transform
from reader.errors import PackError
from reader.format import resample
from reader.format.manifest import Field
from reader.format.normalization import Scaling, log_floor
from reader.kernels.draws import branch, permute
from reader.kernels.planner import moves
from reader.store.pack import store_of


@dataclass(frozen=True)
class _Patch(Augment):
    """The dataset's own steps, and then the crop that becomes `hr`."""

    before: tuple[Augment, ...]
    scale: tuple[float, float]
    lr_size: tuple[int, ...]

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        lower(self.before, program, program.add(StepRow(parent, 0)))
        error = partial(too_large, "use a smaller lr_size or scale")
        crop = Draw(moves.patch, self.scale, self.lr_size, in_window=True, too_large=error)
        program.add(StepRow(parent, -1, crop))


class SuperResolutionDataset(Derived):
    """Samples of `lr`, `hr` and `scale`. Only the crop's rows are read.

    `scale` is one number or a range. `lr_size` is one number, (height, width), or None for the
    whole picture. `lr` is Pillow's bicubic reduction of `hr`. With `queries`, that many random
    pixels of `hr` come as `coord`, `target` and `cell`, with `hr_size`, and `hr` itself only if
    `keep_hr`. An epoch goes `repeat` times through the dataset. `fixed_seed` freezes the draws.
    `dataset` is a `Dataset` or a split with one image field, and `transform` is called on each
    finished sample.
    """

    def __init__(
        self,
        dataset: MapDataset,
        scale: float | Sequence[float] = (1, 4),
        lr_size: Size | None = 48,
        queries: int | None = None,
        repeat: int = 1,
        fixed_seed: int | None = None,
        *,
        keep_hr: bool = False,
        transform: Transform | None = None,
    ) -> None:
        ends = numbers(scale.tolist() if hasattr(scale, "tolist") else scale)
        if len(ends) not in (1, 2) or not 1 <= ends[0] <= ends[-1]:
            advice = "; for a few fixed scales, make a dataset for each" * (len(ends) > 2)
            raise ValueError(
                f"scale is one number or a range (low, high), of 1 or more; got {scale!r}{advice}"
            )
        super().__init__(dataset)
        self._field = self._only_image()
        self._fixed_seed = None if fixed_seed is None else checked_seed("fixed_seed", fixed_seed)
        self.scale = float(ends[0]), float(ends[-1])
        self.queries = None if queries is None else whole_number("queries", queries, 1)
        self.repeat = whole_number("repeat", repeat, 1)
        self.lr_size = None if lr_size is None else size_pair(lr_size, "lr_size")
        self.keep_hr, self.transform = keep_hr, transform
        if views_of(self._base.augment):
            raise PackError("SuperResolutionDataset makes its own two pictures; leave out Views")
        if self._base.fields[self._field].is_volume:
            raise PackError("SuperResolutionDataset takes pictures, not volumes")
        channels = self._base.fields[self._field].channels
        if self._base._outlines()[0].fields[self._field].channels != channels:
            raise PackError(
                "SuperResolutionDataset keeps the pack's channels; write Grayscale(3), or build "
                "with channels: gray"
            )
        if self._base.transform:
            raise ValueError("give the transform to SuperResolutionDataset, not to its dataset")
        check_transform(transform, self._returned, self._base._normalizes)
        self._check_sizes()

    def _check_sizes(self) -> None:
        """Now, and not at some unlucky draw hours later."""
        if self._base._outlines()[0].resized:
            return
        needed = np.rint(np.multiply(self.lr_size or (1, 1), self.scale[1])).astype(int)
        if self.lr_size:
            warn_of_small_windows(store_of(self.pack), [self._field], needed.tolist())
        sizes = store_of(self.pack).picture_column(self._field, "extent")[:, 2:]
        sizes = sizes[rows_in_base(self.dataset, np.arange(len(self.dataset)))]
        if len(small := np.flatnonzero((sizes < needed).any(axis=1))):
            raise PackError(
                f"lr_size and scale need pictures of {needed[0]}x{needed[1]}, but {len(small)} are "
                f"smaller, such as sample {small[0]} at {sizes[small[0], 0]}x{sizes[small[0], 1]}"
            )

    def __len__(self) -> int:
        return len(self.dataset) * self.repeat

    def __repr__(self) -> str:
        settings = f"scale={self.scale}, lr_size={self.lr_size}, queries={self.queries}"
        return f"SuperResolutionDataset({settings}): {len(self):,} crops from\n{self.dataset!r}"

    def _origins(self, indices: np.ndarray, roughly: bool = False) -> list[Origin]:
        return origins(self.dataset, indices % len(self.dataset))

    def _stored(self) -> list[str]:
        raise PackError("super-resolution crops are made on the host; leave out resident=True")

    @property
    def _returned(self) -> dict[str, Field]:
        field = msgspec.structs.replace(self._base.fields[self._field], storage="raw")
        return {"lr": field, "hr": field}

    @cached
    def _reading(self) -> Reading:
        outline = self._base._outlines()[0]
        steps = (_Patch(outline.steps, self.scale, self.lr_size or ()),)
        outline = replace(outline.with_size(None), steps=steps)
        return Reading(outline, [self._field], False, self.pack.fields)

    def _read(self, request: Request, memory: Memory) -> Batch:
        rows, keys = rows_in_base(self.dataset, request.indices % len(self.dataset)), request.keys
        store = store_of(self.pack)
        reader = FieldReader(store, Rows(store.samples, rows), self._base.fields, grid=self._field)
        read = reader.read([self._reading], keys, request.sampled, memory)[self._field]
        crops = HostBackend().write({"hr": replace(read, stacked=False)})["hr"]
        plan, field = cast(Plan, reader.plan), self._returned["hr"]
        small, large = plan.samples["note"][:, 1::-1].astype(np.int64), plan.sizes
        hr = [np.ascontiguousarray(crop.transpose(1, 2, 0), field.dtype) for crop in crops]
        lr = [
            resample.resize(x, (h, w), "bicubic")
            for x, (h, w) in zip(hr, small.tolist(), strict=True)
        ]
        if (floor := log_floor(field)) is not None:  # bicubic undershoots beside a bright pixel
            lr = [np.maximum(x, x.dtype.type(floor)) for x in lr]
        scaling = reader.scaling(self._field) if self._base._normalizes else None
        dtype = "float32" if scaling else WIDER.get(field.dtype, field.dtype)

        def pictures(arrays: list[np.ndarray], sizes: np.ndarray, stacked: bool) -> Pictures:
            return Pictures(field, arrays, Passes(sizes, scaling), dtype, stacked)

        one_scale = self.scale[0] == self.scale[1]
        stacked = bool(self.lr_size) or (
            one_scale and self._base._outlines()[0].stacks(self._field)
        )
        batch: Batch = {"lr": pictures(lr, small, stacked)}
        if self.keep_hr or not self.queries:
            batch["hr"] = pictures(hr, large, stacked and one_scale)
        batch["scale"] = (large[:, 0] / small[:, 0]).astype(np.float32)
        if self.queries:
            batch |= _queries(hr, large, self.queries, branch(keys, 2), scaling)
        return batch


def _queries(
    hr: list[np.ndarray], sizes: np.ndarray, count: int, keys: np.ndarray, scaling: Scaling | None
) -> Batch:
    """Distinct random pixels; all of them, and some again, if there are fewer than `count`."""
    coords, targets = np.empty((len(hr), count, 2), np.float32), []
    for i, (pixels, (height, width)) in enumerate(zip(hr, sizes.tolist(), strict=True)):
        places = permute(
            np.arange(count, dtype=np.int64) % (height * width), height * width, keys[i]
        )
        y, x = np.divmod(places, width)
        coords[i, :, 0], coords[i, :, 1] = (2 * y + 1) / height - 1, (2 * x + 1) / width - 1
        values = pixels.reshape(height * width, -1).take(places, axis=0)
        plain = values.astype(WIDER.get(values.dtype.name, values.dtype), copy=False)
        targets.append(scaling.take([i]).apply(values.astype(np.float32)) if scaling else plain)
    cells = np.repeat((2 / sizes).astype(np.float32)[:, None], count, axis=1)
    return {"coord": coords, "target": np.stack(targets), "cell": cells, "hr_size": sizes}
