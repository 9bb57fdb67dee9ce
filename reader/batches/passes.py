"""One pixel field's passes: what the planner is told of the field, and what it gives back."""

from typing import NamedTuple

import numpy as np

from reader.augment.program import Program
from reader.augment.step import full_range
from reader.batches.plan import Plan, address_of
from reader.errors import PackError
from reader.format.manifest import Field
from reader.format.normalization import Scaling, fixed_scaling, log_floor
from reader.format.sides import Twins
from reader.kernels import stages
from reader.kernels.jit import stage
from reader.kernels.planner import effects, folding
from reader.kernels.planner import passes as records
from reader.kernels.stages import DTYPES

Array = np.ndarray
WIDER = {"uint16": "int32", "uint32": "int64"}  # torch has almost no operations on those
_FOLLOWING = {None: 0, "vectors": stages.MOVE_VECTORS, "width": stages.SCALE_WITH_WIDTH}


class PixelField:
    """A pixel field under one program. It is made once, and serves every batch.

    `field` has the normalization to apply, and `stored` the pack's.
    """

    def __init__(
        self, name: str, field: Field, stored: Field, program: Program, normalize: bool,
        twins: Twins | None,
    ) -> None:  # fmt: skip
        image, names, floor = field.kind == "image", {name, program.view}, log_floor(field)
        draws = [row.draw for row in program.rows]
        self._concerns = np.array(
            [
                bool(image and d and d.changes and (not d.fields or names & {*d.fields}))
                or bool(field.kind == "mask" and d and d.on_masks)
                for d in draws
            ]
        )
        clips = field.normalize and field.normalize.method in ("window", "minmax", "zscore")
        self.may_unclip = bool(clips) and any(
            draw and draw.stage is effects.erase and concerns
            for draw, concerns in zip(draws, self._concerns, strict=True)
        )
        # Float storage is used as it is by moves that uncover nothing and are linear.
        needs_units = self._concerns.any() or any(
            draw.joins
            or (draw.colour and not draw.changes)
            or (draw.blends and (floor is not None or draw.interpolation == "bicubic"))
            for draw in program.draws
        )
        replaced = field.prenormalized and field.normalize != stored.normalize
        if replaced and normalize:
            _check_erasing(name, field, stored, program)
        self.undoes = field.prenormalized and bool(needs_units or replaced or not normalize)
        self.normalizes = normalize and (self.undoes or not field.prenormalized)
        self.has_levels = field.kind == "mask" or field.dtype in ("uint8", "uint16")
        self.colours = np.full((len(draws), field.channels), field.fill, np.float64)
        for row, draw in enumerate(draws):
            if draw and image and len(draw.colour) in (1, field.channels):
                self.colours[row] = draw.colour
            elif draw and field.kind == "mask" and draw.mask_fill is not None:
                self.colours[row] = draw.mask_fill
        self._fills = _in_each_dtype(self.colours)
        self.fills = address_of(self._fills), len(draws)
        restores = self.undoes and field.normalize  # the source's dtype with its units
        floats = (self.normalizes and field.normalize) or (field.prenormalized and not restores)
        indices = field.kind == "mask" and not field.is_volume  # a volume of int64 is too large
        self.dtype = (
            "float32" if floats else "int64" if indices else WIDER.get(field.dtype, field.dtype)
        )
        self.twins = np.array(twins[:2] if twins else [[], []], np.float32)
        how = stored.normalize if replaced else field.normalize
        members = (
            field.channels, DTYPES.index(field.stored_dtype),
            DTYPES.index(field.dtype if self.has_levels else "float32"),
            full_range(field) or np.inf, np.nan if floor is None else floor,
            2e-3 if field.dtype == "uint8" else 1e-9, not field.traits.blends,
            self.undoes, np.dtype(field.dtype).kind in "iu", bool(how and how.method == "log1p"),
            address_of(self._concerns), address_of(self.colours),
            stages.SWAP_CLASSES if twins else _FOLLOWING[field.traits.follows],
            address_of(self.twins), self.twins.shape[1],
        )  # fmt: skip
        self._record = np.array([members], records.FieldRules.dtype)
        self.address = address_of(self._record)


def _check_erasing(name: str, field: Field, stored: Field, program: Program) -> None:
    erases = any(draw.changes and draw.colour and not draw.blends for draw in program.draws)
    if erases and fixed_scaling(stored).log != fixed_scaling(field).log:
        raise PackError(
            f"RandomErasing needs log1p in both the float storage of {name!r} and its new "
            "normalization, or in neither; build with storage: raw"
        )


def _in_each_dtype(colours: Array) -> Array:
    """(dtypes, steps, 8 * channels) bytes, each of which starts with a pixel of that colour."""
    fills = np.zeros((len(DTYPES), len(colours), 8 * colours.shape[1]), np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):  # in dtypes that the field never has
        for fill, dtype in zip(fills, DTYPES, strict=True):
            pixels = (
                (colours if "float" in dtype else np.rint(colours)).astype(dtype).view(np.uint8)
            )
            fill[:, : pixels.shape[1]] = pixels
    return fills


class Summary(NamedTuple):
    """What folding has found: see `kernels.planner.passes.FieldJob`."""

    rounds: int = 0
    shared_bytes: int = 0
    reads_others: bool = False
    pixels: int = 0
    largest: int = 0
    widest: int = 0
    changes: int = 0
    measures: int = 0
    fractional: bool = False


_NOTHING_FOUND, _FOLDING_BYTES = Summary(), records.Folding.dtype.itemsize


class Passes:
    """Pictures of `size` that only need their `scaling`, unless this is a `Folded`."""

    def __init__(self, size: Array, scaling: Scaling | None = None) -> None:
        self.size, self.scaling, self.constants = size, scaling, constants_of(scaling)

    def keep_first_channel(self, name: str) -> None:
        """Narrows `scaling` to a view. `constants` still has all channels, for the kernels."""
        assert self.scaling
        every = self.scaling.constants
        if (every != every[..., :1]).any():
            raise PackError(
                f"Grayscale gives {name!r} one channel, but its normalization differs between red, "
                'green and blue; pass one such as normalize={"mean": 0.5, "std": 0.5}, or write '
                "Grayscale(3)"
            )
        self.scaling = self.scaling._replace(constants=every[..., :1])


class Folded(Passes):
    """The planner's job for one pixel field, and afterwards the passes that it has made.

    `covered` has the part of each picture that the grid shows. `stored` is the normalization to
    undo first, and `returned` the one to apply at the end.
    """

    def __init__(
        self, field: PixelField, extents: Array, covered: Array, unknown: Array | None,
        stored: Scaling | None, returned: Scaling | None,
    ) -> None:  # fmt: skip
        self.field, self._stored, self.scaling = field, stored, returned
        self._arrays, self._returned = (extents, covered, unknown), returned

    def prepare(self, plan: Plan) -> tuple[int, int]:
        self.plan, returned, (extents, covered, unknown) = plan, self._returned, self._arrays
        if returned and self.field.may_unclip:  # it gets limits for each sample, to lift
            each = np.broadcast_to(returned.constants, (plan.count, *returned.constants.shape[1:]))
            self.scaling = returned._replace(constants=each.copy())
        self.address = plan.allocate(plan.count * _FOLDING_BYTES)
        sizes, stored = plan.allocate(8 * plan.count * plan.axes), address_of(extents)
        self.size, self.constants = (
            plan.array(sizes, np.int64, plan.axes),
            constants_of(self.scaling),
        )
        self._job = plan.new(
            records.FieldJob, self.field.address, self.address, stored,
            stored if covered is extents else address_of(covered), address_of(unknown),
            *constants_of(self._stored), *self.constants, sizes, *_NOTHING_FOUND,
        )  # fmt: skip
        return stage(folding.fold), self._job

    @property
    def foldings(self) -> Array:
        return self.plan.array(self.address, records.Folding.dtype)

    @property
    def summary(self) -> Summary:
        return Summary._make(self.plan.members(records.FieldJob, self._job)[-len(_NOTHING_FOUND) :])


def constants_of(scaling: Scaling | None) -> tuple[int, int]:
    """Their address, and the bytes from one sample's to the next."""
    if scaling is None:
        return 0, 0
    return address_of(scaling.constants), scaling.constants.strides[0] * (
        len(scaling.constants) > 1
    )
