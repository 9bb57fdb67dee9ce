"""Steps that mirror, turn, shear or shift the picture."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from reader.augment.program import Draw
from reader.augment.step import LARGEST, Augment, Fill, Outline, Range, Resampling, Size, numbers
from reader.format.sides import Twins
from reader.kernels.planner import moves


@dataclass(frozen=True)
class _Flip(Augment):
    _takes_volumes = True
    p: float = 0.5
    _: KW_ONLY
    swap_classes: bool = True

    def __post_init__(self) -> None:
        self._number("p", 0, 1)

    @property
    def _chances(self) -> tuple[float, float, float]:
        """Of a mirror from top to bottom, from left to right, and through the slices."""
        raise NotImplementedError

    def _outline(self, outline: Outline) -> Outline:
        vertical, horizontal, depth = self._chances
        if depth and not outline.of_volumes:
            raise self._unsuitable("has a depth, but the pack holds no volumes")
        mirrors = self._chances not in ((0, 0, 0), (1, 1, 0))  # two flips make a half turn
        for name, field in outline.of_kind("keypoints").items():
            if mirrors and not field.flip_order and field.shape[1] != 1:
                raise self._unsuitable(
                    f"cannot swap left and right in {name!r}, as the pack does not tell the sides; "
                    "give its source, or its field in packer.write, flip_pairs: [[1, 2], [3, 4]] "
                    "(names, or indices from 0), or flip_pairs: [] if no point has a side, and "
                    "build again"
                )
        if mirrors and outline.swaps_classes not in (None, self.swap_classes):
            raise self._unsuitable("needs the same swap_classes as the other flips")
        twins = Twins.of(outline.manifest) if self.swap_classes and (vertical or depth) else None
        if twins and twins.direction:
            raise self._unsuitable(
                f"cannot tell what the class {twins.direction!r} is upside down; mirror only "
                "from left to right, or give swap_classes=False to keep all classes"
            )
        return replace(
            outline,
            moved=outline.moved or any(self._chances),
            flipped_across=outline.flipped_across or bool(horizontal),
            swaps_classes=self.swap_classes if mirrors else outline.swaps_classes,
        )

    def _draw(self) -> Draw:
        return Draw(moves.random_flip, self._chances, in_window=True)


@dataclass(frozen=True)
class RandomFlip(_Flip):
    """Mirror left to right with probability `p`, and top to bottom with probability `vertical`.

    `depth` is the probability of reversing a volume's slices. With `swap_classes`, a mirror turns
    a class such as "left kidney" into "right kidney".
    """

    p: float = 0.5
    vertical: float = 0.0
    depth: float = 0.0

    def __post_init__(self) -> None:
        for name in ("p", "vertical", "depth"):
            self._number(name, 0, 1)

    @property
    def _chances(self) -> tuple[float, float, float]:
        return self.vertical, self.p, self.depth


class RandomHorizontalFlip(_Flip):
    """Mirror left to right with probability `p`. `swap_classes` is as for `RandomFlip`."""

    @property
    def _chances(self) -> tuple[float, float, float]:
        return 0, self.p, 0


class RandomVerticalFlip(_Flip):
    """Mirror top to bottom with probability `p`. `swap_classes` is as for `RandomFlip`."""

    @property
    def _chances(self) -> tuple[float, float, float]:
        return self.p, 0, 0


@dataclass(frozen=True)
class RandomRot90(Augment):
    """With probability `p`, 0 to 3 quarter turns, equally likely. No pixel is interpolated.

    A volume turns in the plane of its slices.
    """

    _takes_volumes = True
    p: float = 1

    def __post_init__(self) -> None:
        self._number("p", 0, 1)

    def _outline(self, outline: Outline) -> Outline:
        square = outline.size and outline.size[-2] == outline.size[-1]
        return replace(outline if square else outline.with_size(None), moved=True, turned=True)

    def _draw(self) -> Draw:
        return Draw(moves.random_rot90, [self.p])


class _Turning(Resampling):
    _takes_volumes = True
    degrees: Any
    fill: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(degrees=self._angles("degrees", self.degrees), fill=self._colour("fill"))

    def _angles(self, name: str, value: Any, limit: float = LARGEST) -> tuple[float, float]:
        ends = numbers(value)
        return self._range(name, (-ends[0], ends[0]) if len(ends) == 1 else value, -limit, limit)

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        return replace(outline, moved=True, turned=outline.turned or any(self.degrees))


@dataclass(frozen=True)
class RandomRotation(_Turning):
    """Turn anticlockwise about the centre. `degrees` is (low, high), or x for -x to x.

    A volume turns in the plane of its slices. `fill` is the value of what is uncovered, in the
    source's units; a mask gets 255. `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    degrees: Range
    _: KW_ONLY
    fill: Fill = 0

    def _draw(self) -> Draw:
        values, fill = numbers(self.degrees), numbers(self.fill)
        return self._blending(Draw(moves.random_rotation, values, (), fill))


@dataclass(frozen=True)
class RandomAffine(_Turning):
    """Shear, scale and turn clockwise about the centre, then shift by whole pixels.

    `degrees` is (low, high), or x for -x to x, and `scale` a range of factors. `translate` is the
    largest shift, as shares of the width and the height. `shear` is an angle or a range along x, or
    two ranges for x and y. `size` gives only the central window of the result. `fill` is the value
    of what is uncovered, in the source's units; a mask gets 255.
    `interpolation` is "bilinear", "bicubic" or "nearest".

    A volume moves in the plane of its slices, unless `size` is (depth, height, width). Then it
    turns about each of its three axes, and `translate` may have a third share, of the depth.
    """

    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None
    _: KW_ONLY
    fill: Fill = 0
    size: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        shifts = numbers((0, 0) if self.translate is None else self.translate)
        fits = (
            len(shifts) in (2, max(len(numbers(self.size)), 2))
            and 0 <= min(shifts) <= max(shifts) <= 1
        )
        self._require(fits, "translate is two shares from 0 to 1", self.translate)
        scale = (1, 1) if self.scale is None else self.scale
        self._set(translate=shifts, scale=self._range("scale", scale, 1 / LARGEST))
        shear: Any = 0 if self.shear is None else self.shear
        along = (shear[:2], shear[2:]) if len(numbers(shear)) == 4 else (shear, 0)
        self._set(
            shear=(*self._angles("shear", along[0], 89), *self._angles("shear", along[1], 89))
        )
        self._set(size=None if self.size is None else self._sides(self.size))

    def _outline(self, outline: Outline) -> Outline:
        self._check_sides(outline, self.size)
        outline = super()._outline(outline.with_size(self.size) if self.size else outline)
        return replace(outline, turned=outline.turned or any(numbers(self.shear)))

    def _draw(self) -> Draw:
        values = sum(map(numbers, (self.degrees, self.scale, self.shear, self.translate)), ())
        size = () if self.size is None else self._sides(self.size)
        return self._blending(Draw(moves.random_affine, values, size, numbers(self.fill)))
