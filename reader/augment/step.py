"""What every step is, and what is known of a dataset's samples before any is read."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from reader.augment.foreign import library_class, listed
from reader.augment.program import INTERPOLATIONS, Colour, Draw, Program, StepRow
from reader.caching import cached
from reader.errors import PORTING, PackError
from reader.format.kinds import Kind
from reader.format.manifest import Field, Manifest
from reader.format.normalization import log_floor
from reader.format.sides import Twins

ABOVE_ZERO = 1e-12
LARGEST = 1e6  # of sizes and factors, beyond which the arithmetic would overflow
Size = int | Sequence[int]
Range = float | Sequence[float]
Fill = float | Sequence[float]
_TORCHVISION_ONLY = {
    "antialias", "center", "expand", "inplace", "labels_getter", "transforms",
}  # fmt: skip
_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


@dataclass(frozen=True)
class Outline:
    """Each step checks itself against this, and gives the outline of its result."""

    manifest: Manifest
    fields: Mapping[str, Field]  # those that are read
    size: tuple[int, ...] | None  # the grid's, if all samples have one
    view: str | None = None  # the view that is being made
    views: tuple[str, ...] = ()
    steps: tuple["Augment", ...] = ()  # the whole list
    resized: bool = False
    window: tuple[int, ...] | None = None  # what a first crop takes of the stored pictures
    turned: bool = False
    distorted: bool = False  # by a move that is not affine
    moved: bool = False  # in any way
    flipped_across: bool = False  # from left to right
    swaps_classes: bool | None = None  # None while no step mirrors
    mixed: bool = False  # a sample depends on others of its batch
    classes: int = 0  # the length of `label`, once it is a vector
    smoothing: float = 0  # of that vector

    def of_kind(self, *kinds: str) -> dict[str, Field]:
        return {name: field for name, field in self.fields.items() if field.kind in kinds}

    def having(self, trait: Callable[[Kind], object]) -> dict[str, Field]:
        return {name: field for name, field in self.fields.items() if trait(field.traits)}

    def with_size(self, size: Any) -> "Outline":
        if size and len(size) == 2 and self.of_volumes:
            size = self.size and (self.size[0], *size)
        return replace(self, size=size and tuple(map(int, size)), resized=True, moved=True)

    @property
    def of_volumes(self) -> bool:
        return self.manifest.fields[str(self.manifest.grid)].is_volume

    @cached
    def program(self) -> Program:
        program = Program(self.view)
        lower(self.steps, program, 0)
        return program

    @cached
    def twins(self) -> Twins | None:
        """The classes that the steps' mirrors swap."""
        return Twins.of(self.manifest) if self.swaps_classes else None

    def stacks(self, name: str) -> bool:
        """Whether a pixel field has one size in all samples."""
        field = self.manifest.fields[name]
        follows_grid = field.ratio or field.is_volume
        return bool(self.size and follows_grid) if self.resized else None not in field.shape


class Augment:
    """A step. Subclasses are frozen dataclasses that check their arguments with these methods."""

    _random: ClassVar[bool] = True
    _takes_volumes: ClassVar[bool] = False

    def __new__(cls, *_: Any, **named: Any) -> Self:
        if foreign := named.keys() & _TORCHVISION_ONLY:
            raise TypeError(f"{cls.__name__} takes no {min(foreign)}=; {PORTING}")
        return super().__new__(cls)

    def _outline(self, outline: Outline) -> Outline:
        return outline

    def _draw(self) -> Draw:
        raise NotImplementedError

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        """Add its rows to a program. Most steps have one, and only define `_draw`."""
        program.add(StepRow(parent, branch, self._draw()))

    def _set(self, **values: object) -> None:
        """Keep arguments in their checked form."""
        vars(self).update(values)

    def _require(self, holds: object, rule: str, got: object) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {rule}; got {got!r}")

    def _unsuitable(self, problem: str) -> PackError:
        return PackError(f"{type(self).__name__} {problem}")

    def _size(self, size: Any, name: str = "size") -> tuple[int, int]:
        return size_pair(size, f"{type(self).__name__}: {name}")

    def _sides(self, size: Any, name: str = "size") -> tuple[int, ...]:
        """As `_size`, or three numbers for a volume."""
        sides = numbers(size)
        if len(sides) != 3:
            return self._size(size, name)
        whole = all(map(is_side, sides))
        self._require(whole, f"{name} has whole numbers from 1 to {LARGEST:,.0f}", size)
        return tuple(map(int, sides))

    def _check_sides(self, outline: Outline, size: Any, name: str = "size") -> None:
        if len(size or ()) == 3 and not outline.of_volumes:
            raise self._unsuitable(f"has three numbers in {name}, but the pack holds no volumes")

    def _number(self, name: str, low: float = -LARGEST, high: float = LARGEST) -> None:
        value = getattr(self, name)
        fits = _is_number(value) and low <= value <= high
        self._require(fits, f"{name} is a number{_within(low, high)}", value)

    def _whole(self, name: str, low: int, high: float = LARGEST) -> None:
        value = getattr(self, name)
        fits = isinstance(value, Integral) and low <= int(value) <= high
        self._require(fits, f"{name} is a whole number{_within(low, high)}", value)

    def _range(
        self, name: str, value: Any, low: float = -LARGEST, high: float = LARGEST
    ) -> tuple[float, float]:
        ends = numbers(value)
        fits = len(ends) == 2 and low <= ends[0] <= ends[1] <= high
        self._require(fits, f"{name} is (low, high){_within(low, high)}", value)
        return ends[0], ends[1]

    def _colour(self, name: str) -> Colour:
        value = getattr(self, name)
        colour = numbers(0 if value is None else value)
        self._require(colour, f"{name} is a number, or one for each channel", value)
        return colour

    def _check_channels(self, name: str, field: Field, key: str, colour: Colour) -> None:
        if len(colour) not in (1, field.channels):
            raise self._unsuitable(
                f"has {len(colour)} numbers in {key}, but {name!r} has {field.channels} channel(s)"
            )

    def _check_fill(self, outline: Outline, fill: Any) -> None:
        for name, field in outline.of_kind("image").items():
            self._check_channels(name, field, "fill", fill)
            low, high = limits_of(field.dtype)
            if low == 0 and max(fill) <= 1 and any(value % 1 for value in fill):
                raise self._unsuitable(
                    f"takes fill in the source's units, 0 to {high:g}, where {fill} is black; "
                    f"multiply it by {high:g}"
                )
            if not low <= min(fill) <= max(fill) <= high:
                raise self._unsuitable(f"has the fill {fill}, which {name!r} ({field.dtype}) lacks")
            if min(fill) <= -1 and log_floor(field) is not None:
                raise self._unsuitable(f"has the fill {fill}, whose log1p {name!r} cannot hold")


@dataclass(frozen=True)
class Resampling(Augment):
    """A step that interpolates. It passes its `Draw` through `_blending`."""

    _: KW_ONLY
    interpolation: Any = "bilinear"  # a name, or the enum of torchvision or Pillow

    def __post_init__(self) -> None:
        given = getattr(self.interpolation, "value", self.interpolation)
        name = (
            _PILLOW_FILTERS.get(given) if type(given) is int else str(given).removesuffix("-exact")
        )
        rule = 'interpolation is "bilinear", "bicubic" or "nearest"'
        self._require(name in INTERPOLATIONS, rule, self.interpolation)
        self._set(interpolation=name)

    def _blending(self, draw: Draw) -> Draw:
        return draw._replace(blends=True, interpolation=self.interpolation)


def _within(low: float, high: float) -> str:
    return f" above 0, up to {high:g}" if low == ABOVE_ZERO else f" from {low:g} to {high:g}"


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def numbers(value: Any) -> tuple[float, ...]:
    """One finite number or several as a tuple, and anything else as an empty one."""
    values = tuple(value) if isinstance(value, Iterable) else (value,)
    return values if all(map(_is_number, values)) else ()


def is_side(side: float) -> bool:
    return isinstance(side, Integral) and 0 < side <= LARGEST


def size_pair(size: Any, name: str) -> tuple[int, int]:
    sides = numbers(size) * (1 + isinstance(size, Integral))
    if len(sides) != 2 or not all(map(is_side, sides)):
        raise ValueError(
            f"{name}: a size is one whole number above 0, or (height, width), of at most "
            f"{LARGEST:,.0f}; got {size!r}"
        )
    return int(sides[0]), int(sides[1])


def step_list(steps: Any, owner: str) -> list[Augment]:
    """It may still hold other libraries' steps, which a `Dataset` converts."""
    parts = listed(steps)
    for step in parts:
        if isinstance(step, type) and issubclass(step, Augment):
            raise TypeError(f"{owner} takes steps, not their classes: write {step.__name__}(...)")
        if not (isinstance(step, Augment) or library_class(step)):
            raise TypeError(
                f"{owner} takes steps such as reader.RandomFlip(), not {step!r}; "
                "other callables go in transform="
            )
    return parts


def outline_after(steps: Sequence[Augment], outline: Outline) -> Outline:
    for step in steps:
        if outline.of_volumes and not step._takes_volumes:
            raise step._unsuitable(
                "does not take volumes. They take RandomCrop, CenterCrop, flips, RandomRot90, "
                "RandomAffine, RandomRotation, ElasticTransform, RandomGamma, ColorJitter, "
                "GaussianNoise and GaussianBlur; the recipe's spacing resizes them"
            )
        if outline.of_volumes and isinstance(step, Resampling) and step.interpolation == "bicubic":
            raise step._unsuitable('takes volumes only as "bilinear" or "nearest"')
        outline = step._outline(outline)
        stereo = len(outline.of_kind("image")) > 1 and outline.having(lambda kind: kind.stereo)
        if stereo and (outline.turned or outline.flipped_across):
            raise step._unsuitable(
                f"would make {min(stereo)!r} wrong for the two pictures, which must stay left and "
                "right of each other; leave out turns and left-right mirrors"
            )
    return outline


def lower(steps: Sequence[Augment], program: Program, parent: int) -> None:
    for branch, step in enumerate(steps):
        step._lower(program, parent, branch)


def limits_of(dtype: str) -> tuple[float, float]:
    if np.dtype(dtype).kind not in "iu":
        return -np.inf, np.inf
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def full_range(field: Field) -> float | None:
    """The value of white, if an image field has one. CT and HDR have none."""
    if field.dtype in ("uint8", "uint16"):
        return limits_of(field.dtype)[1]
    return field.normalize.divisor if field.normalize and field.normalize.divisor > 1 else None
