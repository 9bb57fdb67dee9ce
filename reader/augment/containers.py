"""Steps that hold other steps."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate
from typing import Any

from reader.augment.program import Program, StepRow
from reader.augment.step import Augment, Outline, lower, numbers, outline_after, step_list
from reader.format.geometry import GEOMETRY_FIELDS


class _Branching(Augment):
    """Each sample takes one of several lists of steps."""

    _takes_volumes = True
    steps: Any
    per_batch: bool = False

    def __post_init__(self) -> None:
        self._set(steps=tuple(step_list(self.steps, type(self).__name__)))
        self._require(self.steps, "steps lists one step or more", self.steps)
        self._require(not views_of(self.steps), "Views cannot be left to chance", self.steps)

    def _branches(self) -> list[tuple[list[Augment], float]]:
        raise NotImplementedError

    def _outline(self, outline: Outline) -> Outline:
        every = [(outline_after(steps, outline), chance) for steps, chance in self._branches()]
        ends = [end for end, chance in every if chance]
        if len(classes := {end.classes for end, _ in every} - {0}) > 1:
            raise self._unsuitable(f"holds steps with different num_classes: {sorted(classes)}")
        if len(smoothings := {end.smoothing for end, _ in every if end.classes}) > 1:
            raise self._unsuitable("holds steps with different label_smoothing")
        if any(end.fields != outline.fields for end, _ in every):
            raise self._unsuitable(
                "would leave the number of channels to chance; write Grayscale(3) in it"
            )
        if len(swaps := {end.swaps_classes for end in ends} - {None}) > 1:
            raise self._unsuitable("holds flips with different swap_classes")
        return replace(
            outline,
            size=ends[0].size if len({end.size for end in ends}) == 1 else None,
            resized=any(end.resized for end in ends),
            turned=any(end.turned for end in ends),
            distorted=any(end.distorted for end in ends),
            moved=any(end.moved for end in ends),
            flipped_across=any(end.flipped_across for end in ends),
            swaps_classes=next(iter(swaps), None),
            mixed=any(end.mixed for end in ends),
            classes=max(classes, default=0),
            smoothing=max(smoothings, default=0),
        )

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        row = program.add(StepRow(parent, branch))
        limits = [0, *accumulate(chance for _, chance in self._branches())]
        for number, (steps, _) in enumerate(self._branches()):
            gate = limits[number], limits[number + 1], limits[-1]
            lower(steps, program, program.add(StepRow(row, number, None, gate, self.per_batch)))


@dataclass(frozen=True)
class RandomApply(_Branching):
    """Each sample takes all of `steps` with probability `p`, or none of them."""

    steps: Sequence[Augment]
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("p", 0, 1)

    def _branches(self) -> list[tuple[list[Augment], float]]:
        return [(list(self.steps), self.p), ([], 1 - self.p)]


@dataclass(frozen=True)
class RandomChoice(_Branching):
    """Each sample takes one of `steps`. `p` gives their weights, which are equal by default.

    With `per_batch`, all samples of a batch take the same one.
    """

    steps: Sequence[Augment]
    p: Sequence[float] | None = None
    _: KW_ONLY
    per_batch: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = numbers([1] * len(self.steps) if self.p is None else self.p)
        fits = len(weights) == len(self.steps) and min(weights) >= 0
        self._require(
            fits and sum(weights) > 0, "p has a weight of 0 or more for each step", self.p
        )
        self._set(p=weights)

    def _branches(self) -> list[tuple[list[Augment], float]]:
        return [([step], p) for step, p in zip(self.steps, numbers(self.p), strict=True)]


@dataclass(frozen=True, init=False, repr=False)
class Views(Augment):
    """Several augmented `views` of one picture, as in `Views(a=[steps], b=[steps])`.

    Each name becomes a field in place of the image, made by its own steps and draws. Steps before
    and after `Views` are drawn once for all views. The picture is decoded once.
    """

    _takes_volumes = True

    _named: tuple[tuple[str, tuple[Augment, ...]], ...]

    def __new__(cls, /, **views: Sequence[Augment]) -> "Views":
        """Any word may name a view, also one of torchvision's arguments."""
        return object.__new__(cls)

    def __init__(self, /, **views: Sequence[Augment]) -> None:
        self._set(_named=tuple((n, tuple(step_list(steps, "Views"))) for n, steps in views.items()))
        self._require(views, "give each view a name, as in Views(a=[...], b=[...])", views)
        self._require(not any(map(views_of, self.views.values())), "views cannot nest", views)

    @property
    def views(self) -> dict[str, list[Augment]]:
        """Each view's steps."""
        return {name: list(steps) for name, steps in self._named}

    def __repr__(self) -> str:
        return f"Views({', '.join(f'{name}={steps}' for name, steps in self.views.items())})"

    def _outline(self, outline: Outline) -> Outline:
        images = outline.of_kind("image")
        placed = [name for name in outline.fields if name in GEOMETRY_FIELDS[1:]]
        placed += outline.having(lambda kind: kind.on_picture)
        placed += ["affine"] * (outline.of_volumes and "affine" in outline.fields)
        placed += [name for name, field in outline.fields.items() if field.per_instance]
        if len(images) != 1 or placed:
            raise self._unsuitable(
                "needs one image field and nothing that lies on it, but the samples have "
                f"{', '.join(dict.fromkeys([*images, *placed])) or 'no image'}; choose with fields="
            )
        if tuple(self.views) != outline.views:
            raise self._unsuitable("can stand only once in a list")
        if taken := self.views.keys() & outline.fields.keys() - images.keys():
            raise self._unsuitable(f"has the name {min(taken)!r}, which is a field; rename it")
        return outline_after(self.views[str(outline.view)], outline)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        view, row = str(program.view), program.add(StepRow(parent, branch))
        lower(self.views[view], program, program.add(StepRow(row, list(self.views).index(view))))


def views_of(steps: Sequence[Augment]) -> tuple[str, ...]:
    return tuple(name for step in steps if isinstance(step, Views) for name in step.views)
