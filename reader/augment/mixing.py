"""Steps that join samples of one batch, and the one that tidies instances afterwards."""

from dataclasses import KW_ONLY, dataclass, replace

from reader.augment.program import Draw, Program, StepRow
from reader.augment.step import ABOVE_ZERO, Augment, Fill, Outline, Size, numbers
from reader.kernels.planner import joins
from reader.kernels.planner.records import MIX, TILE


class _Joining(Augment):
    def _outline(self, outline: Outline) -> Outline:
        if outline.views:
            raise self._unsuitable("does not go with Views")
        if flows := outline.having(lambda kind: kind.follows):
            raise self._unsuitable(f"would make {min(flows)!r} point into other samples")
        for name, field in outline.having(lambda kind: kind.has_pixels).items():
            if not (field.ratio or outline.manifest.pool):
                raise self._unsuitable(
                    f"needs {name!r} to keep one ratio to {outline.manifest.grid!r} in size; "
                    "build with a resize"
                )
        return replace(outline, mixed=True, moved=True)


def class_label(outline: Outline) -> str | None:
    """The field with one class for each sample."""
    return next((name for name, field in outline.of_kind("label").items() if not field.shape), None)


def score_label(outline: Outline) -> str | None:
    """The field with a sample's score, or with a fixed number of them."""
    field = outline.of_kind("array").get("label")
    return "label" if field and "float" in field.dtype and None not in field.shape else None


@dataclass(frozen=True)
class Mosaic(_Joining):
    """With probability `p`, the sample and three others around a random point, as in YOLO.

    The canvas has twice `size`. Follow it with `RandomAffine(..., size=size)`; it is then not made.
    The others come from the same batch. `fill` is the value of what is uncovered, in the source's
    units; a mask gets 255.
    """

    size: Size
    p: float = 1
    fill: Fill = 114

    def __post_init__(self) -> None:
        self._set(size=self._size(self.size), fill=self._colour("fill"))
        self._number("p", 0, 1)

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        if label := class_label(outline) or score_label(outline):
            raise self._unsuitable(
                f"shows four samples, which one {label!r} cannot describe; use CutMix, or leave "
                "that field out with fields="
            )
        canvas = tuple(2 * side for side in numbers(self.size))
        same = self.p == 1 or outline.size == canvas
        return super()._outline(outline.with_size(canvas if same else None))

    def _draw(self) -> Draw:
        return Draw(joins.mosaic, [self.p], self._size(self.size), numbers(self.fill), joins=TILE)


@dataclass(frozen=True)
class _Mixing(_Joining):
    alpha: float = 1
    num_classes: int | None = None
    _: KW_ONLY
    label_smoothing: float = 0
    per_batch: bool = False

    def __post_init__(self) -> None:
        self._number("alpha", ABOVE_ZERO)
        self._number("label_smoothing", 0, 1)
        if self.num_classes is not None:
            self._whole("num_classes", 1)

    def _outline(self, outline: Outline) -> Outline:
        if not outline.size:
            raise self._unsuitable("needs pictures of one size; put a crop or a Resize before it")
        if class_label(outline):
            labels = outline.manifest.classes
            count = self.num_classes or outline.classes or max(labels) + 1
            if min(labels) < 0 or max(labels) >= count or outline.classes not in (0, count):
                raise self._unsuitable(
                    f"needs labels from 0 to num_classes - 1, which is {count - 1} and the same in "
                    f"every step; the pack's go from {min(labels)} to {max(labels)}"
                )
            if outline.classes and outline.smoothing != self.label_smoothing:
                raise self._unsuitable("needs the same label_smoothing as the step before it")
            outline = replace(outline, classes=count, smoothing=self.label_smoothing)
        elif self.label_smoothing and "label" in outline.fields:
            raise self._unsuitable("smooths only a 'label' that is one class; leave that out")
        elif "label" in outline.fields and not score_label(outline):
            raise self._unsuitable(
                "cannot mix 'label', which is neither one class nor floats of one shape; store it "
                "so, or leave it out with fields="
            )
        return super()._outline(outline)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        program.add(StepRow(parent, branch, self._draw(), per_batch=self.per_batch))


class MixUp(_Mixing):
    """Blends each sample with another of its batch, by a weight from Beta(alpha, alpha).

    `label` becomes each class's share, and the two samples' instances are joined. A small `alpha`
    mixes little. `num_classes` is the length of `label`; by default, the pack's largest label plus
    one. `label_smoothing` is the share of `label` that is spread evenly over all classes. With
    `per_batch`, a batch has one weight.
    """

    def _outline(self, outline: Outline) -> Outline:
        if exact := outline.having(lambda k: k.has_pixels and not (k.blends or k.follows)):
            name = min(outline.of_kind("mask") or exact)
            values = exact[name].traits.holds
            raise self._unsuitable(f"cannot blend the {values} of {name!r}; use CutMix")
        return super()._outline(outline)

    def _draw(self) -> Draw:
        return Draw(joins.mix_up, [self.alpha], joins=MIX)


class CutMix(_Mixing):
    """Pastes a rectangle from another sample of the batch into images and class masks.

    Its share of the area comes from Beta(alpha, alpha). `label` becomes each class's share. A small
    `alpha` mixes little. `num_classes` is the length of `label`; by default, the pack's largest
    label plus one. `label_smoothing` is the share of `label` that is spread evenly over all
    classes. With `per_batch`, a batch has one rectangle.
    """

    def _outline(self, outline: Outline) -> Outline:
        if instances := [name for name, field in outline.fields.items() if field.per_instance]:
            raise self._unsuitable(f"would hide parts of {instances[0]!r}; use MixUp or Mosaic")
        for name, field in outline.of_kind("mask").items():
            if field.statistics and max(field.statistics.max, -field.statistics.min) > 2**24:
                raise self._unsuitable(f"takes class indices up to 2**24, and {name!r} has more")
        return super()._outline(outline)

    def _draw(self) -> Draw:
        return Draw(joins.cut_mix, [self.alpha], joins=MIX)


@dataclass(frozen=True)
class CleanInstances(Augment):
    """Fits each box to what is left of its mask, and drops instances from every instance field.

    One goes if a side is under `min_size` pixels, or under `min_visible` of its area is left.
    """

    _random = False

    min_size: float = 1
    min_visible: float = 0

    def __post_init__(self) -> None:
        self._number("min_size", 0)
        self._number("min_visible", 0, 1)

    def _outline(self, outline: Outline) -> Outline:
        kinds = {field.kind for field in outline.manifest.fields.values()}
        if not kinds & {"boxes", "instance_masks"}:
            raise self._unsuitable("needs boxes or instance masks, and the pack has neither")
        return outline

    def _draw(self) -> Draw:
        return Draw(joins.clean, (self.min_size, self.min_visible))
