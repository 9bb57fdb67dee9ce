"""The ways to write a box as four numbers, and the signs of which one a file uses."""

import math
from collections import Counter
from collections.abc import Sequence

FORMATS = ("xywh", "xyxy", "cxcywh")
_ENOUGH = 2000  # boxes; later ones would not change the verdict
_MANY = 10  # boxes; fewer can all lie in the top left half by chance
_NEAR = 0.05  # as a share of a side

Box = Sequence[float]


def as_xywh(numbers: Box, box_format: str) -> list[float]:
    x, y, third, fourth = numbers
    if box_format == "xyxy":
        return [x, y, third - x, fourth - y]
    if box_format == "cxcywh":
        return [x - third / 2, y - fourth / 2, third, fourth]
    return [x, y, third, fourth]


def in_order(box: Box) -> list[float]:
    """Tools that store a drag of the mouse give a negative size for one that went up or left."""
    x, y, width, height = box
    return [x + min(width, 0), y + min(height, 0), abs(width), abs(height)]


class FormatSigns:
    """Gathers what speaks against reading a file's boxes as x, y, width and height."""

    def __init__(self) -> None:
        self._boxes = self._outlined = self._with_area = 0
        self._fits: Counter[str] = Counter()  # by format: boxes that lie within the picture
        self._matches: Counter[str] = Counter()  # boxes that lie around their polygon
        self._overhangs: list[str] = []  # boxes that reach far out as xywh
        self._corner_areas: list[str] = []  # boxes whose area is that between corners
        self._unmatched = ""

    @property
    def is_full(self) -> bool:
        return self._boxes >= _ENOUGH

    def add(
        self, name: str, box: Box, size: tuple[float, float], area: float | None, around: Box | None
    ) -> None:
        """`size` is the picture's height and width, and `around` the polygon's box, as xywh."""
        example = f"{name}: {', '.join(f'{value:g}' for value in box)}"
        readings = {one: as_xywh(box, one) for one in FORMATS}
        self._boxes += 1
        self._fits.update(one for one in FORMATS if overhang(readings[one], size) <= 0.01)
        if overhang(box, size) > _NEAR:
            self._overhangs.append(example)
        if around:
            errors = {one: math.dist(readings[one], around) for one in FORMATS}
            near = [one for one in FORMATS if errors[one] <= 2 * _NEAR * max(around[2:])]
            self._outlined += 1
            self._matches.update(near)
            if near and "xywh" not in near:
                self._unmatched = self._unmatched or example
        elif area and (between := math.prod(readings["xyxy"][2:])) < 0.9 * box[2] * box[3]:
            self._with_area += 1
            if math.isclose(area, between, rel_tol=0.01):
                self._corner_areas.append(example)

    def doubt(self) -> str | None:
        """An example, if another format explains the file better."""
        plain, other = self._matches["xywh"], max(self._matches[one] for one in FORMATS[1:])
        if max(plain, other) > self._outlined / 2:
            return self._unmatched if other > plain else None
        if self._outlined > self._boxes / 2:  # its boxes are off in every format
            return None
        corners, centres = (self._fits[one] >= 0.95 * self._boxes for one in FORMATS[1:])
        if corners and len(self._corner_areas) > self._with_area / 2:
            return self._corner_areas[0]
        # Most small boxes would do as centres, so that takes more to believe.
        needed = max(2, self._boxes / 10) if corners else max(3, self._boxes / 4)
        if (corners or centres) and len(self._overhangs) >= needed:
            return self._overhangs[0]
        # Boxes that truly leave their pictures do so at the top and the left as well, as centres.
        outside, as_centres = (self._boxes - self._fits[one] for one in ("xywh", "cxcywh"))
        one_sided = outside >= max(5, self._boxes / 50, 10 * as_centres)
        return self._overhangs[0] if one_sided and self._overhangs else None


class SizeSigns:
    """Gathers what speaks against reading xmax and ymax as a corner."""

    def __init__(self) -> None:
        self._boxes, self._reversed = 0, list[str]()
        self._sizes = True  # so far, each xmax and ymax would also do as a width and a height

    def add(self, name: str, box: Box, size: tuple[float, float]) -> None:
        x, y, right, bottom = box
        self._boxes += 1
        self._sizes &= x + right <= size[1] + 1 and y + bottom <= size[0] + 1
        if right < x or bottom < y:
            self._reversed.append(f"{name}: {', '.join(f'{value:g}' for value in box)}")

    def doubt(self) -> str | None:
        many = self._boxes >= _MANY and len(self._reversed) >= self._boxes / 4
        return self._reversed[0] if many and self._sizes else None


def overhang(box: Box, size: tuple[float, float]) -> float:
    """How far a box leaves the picture, as a share of its side. Infinite if it has no area."""
    x, y, width, height = box
    if min(width, height) <= 0:
        return math.inf
    return max(-x / size[1], -y / size[0], (x + width) / size[1] - 1, (y + height) / size[0] - 1)
