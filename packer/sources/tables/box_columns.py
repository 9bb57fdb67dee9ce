"""The boxes in a table: which columns hold them, what their headings say, and their numbers."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from packer.sources.labels.numbers import number, numbers_of
from packer.sources.tables.column_fields import is_gap
from packer.sources.tables.rows import Cell, TableRows

Format = Literal["xywh", "xyxy", "cxcywh"]

BOX_HEADING = re.compile(r"(?i)(b?box(es)?|bounding[ _]?box(es)?)(_?string)?")
_PREFIX = re.compile("(bbox|box|bb|bndbox|boundingbox)(?=.)")
_CORNERS = [
    ("xmin", "xmax"), ("minx", "maxx"), ("x0", "x1"), ("x1", "x2"), ("xtl", "xbr"),
    ("left", "right"),
]  # fmt: skip
_CENTRES = ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex")
_SIZES = [("w", "h"), ("width", "height")]
_BETWEEN = re.compile(r"[\s,;|\[\]()]+")

_WRAPPED = re.compile(r"(?:np\.\w+|array|tensor)\(([^()]*?)(?:, dtype=[\w.]+)?\)")


class BoxColumns(NamedTuple):
    names: list[str]  # one, or four in the order of a `box_format`
    format: Format | None = None  # if the headings tell


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def by_headings(headings: Iterable[str]) -> BoxColumns | None:
    """The four that are headed like a box's numbers. bbox_width counts before width."""
    spelt: dict[str, str] = {}
    for heading in headings:
        if prefix := _PREFIX.match(plain(heading)):
            spelt[plain(heading)[prefix.end() :]] = heading
        else:
            spelt.setdefault(plain(heading), heading)
    for names, box_format in _spellings():
        if spelt.keys() >= set(names) and "x3" not in spelt:  # those would be points
            return BoxColumns([spelt[name] for name in names], box_format)
    return None


def _spellings() -> Iterator[tuple[tuple[str, ...], Format | None]]:
    def point(x: str) -> tuple[str, str]:
        return x, {"left": "top", "right": "bottom"}.get(x) or re.sub("^x|x$", "y", x, count=1)

    for first, last in _CORNERS:
        yield (*point(first), *point(last)), "xyxy"
    for size in _SIZES:
        yield from (((*point(first), *size), "xywh") for first, _ in _CORNERS)
        yield from (((*point(centre), *size), "cxcywh") for centre in _CENTRES)
        yield ("x", "y", *size), None


def is_empty(cell: Cell) -> bool:
    if isinstance(cell, str):
        return is_gap(cell.strip()) or cell.strip() in ("[]", "{}", "()", "no_box")
    return cell in (None, [], {}) or (isinstance(cell, float) and math.isnan(cell))


def unwrapped(cell: str) -> str:
    """With 3.0 for np.float64(3.0) or tensor(3.0), as Python prints them in a list."""
    return _WRAPPED.sub(r"\1", cell) if "(" in cell else cell


def items_in(cell: Cell) -> list[Cell]:
    """Of a list, or of text such as "[1, 2]" or "1 2"."""
    if isinstance(cell, str):
        return [*filter(None, _BETWEEN.split(unwrapped(cell)))]
    return cell if isinstance(cell, list) else [cell]


def boxes_of(rows: TableRows, names: Sequence[str]) -> list[list[float] | None]:
    """Each row's four numbers, or None if it has no box. A row with anything else is refused."""
    if len(names) == 1:
        cells: Iterable[Sequence[Cell]] = map(items_in, rows.columns[names[0]].cells)
    else:
        cells = zip(*(_with_points(rows, name) for name in names), strict=True)
    boxes: list[list[float] | None] = []
    for row, items in enumerate(cells):
        try:
            box = [float(item) for item in items]  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            box = []
        usable = len(box) == 4 and all(abs(value) < 1e15 for value in box)
        if not (usable or box == [-1] or all(map(is_empty, items))):
            shown = ", ".join(map(str, items))[:80]
            rows.refuse(row, ", ".join(names), f"[{shown}] is not the four numbers of a box")
        boxes.append(box if usable and set(box) not in ({0}, {-1}) else None)
    return boxes


def _with_points(rows: TableRows, name: str) -> list[Cell]:
    """A column's cells, with numbers in place of those that have a decimal comma."""
    column = rows.columns[name]
    commas = {c for c in column.cells if isinstance(c, str) and "," in c and number(c) is not None}
    if not commas:
        return column.cells
    meant = numbers_of(commas, f"{rows.name}: column {name!r}", decimal_comma=True) or {}
    return [meant.get(cell, cell) if isinstance(cell, str) else cell for cell in column.cells]
