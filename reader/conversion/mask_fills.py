"""Our steps fill a class mask with "ignore". Other libraries' steps name a value."""

from dataclasses import dataclass

from reader.augment.program import Program
from reader.augment.step import Augment, Outline, limits_of, outline_after


@dataclass(frozen=True)
class FillingMasks(Augment):
    """A `step` that gives class masks the value `fill` wherever it uncovers them."""

    _takes_volumes = True
    step: Augment
    fill: float

    def __post_init__(self) -> None:
        self._set(_random=self.step._random)

    def _outline(self, outline: Outline) -> Outline:
        for name, field in outline.of_kind("mask").items():
            low, high = limits_of(field.dtype)
            if not low <= self.fill <= high:
                raise self.step._unsuitable(f"fills masks with {self.fill:g}, which {name!r} lacks")
        return outline_after([self.step], outline)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        first = len(program.rows)
        self.step._lower(program, parent, branch)
        for number, row in enumerate(program.rows[first:], first):
            if row.draw and row.draw.colour:
                program.rows[number] = row._replace(draw=row.draw._replace(mask_fill=self.fill))
