"""A table with a row for each instance: what its columns are for, and each row's class."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.recipe.table_keys import Table
from packer.sources.instances.annotation import Key, key_of
from packer.sources.instances.categories import class_key
from packer.sources.labels.naming import missing_among
from packer.sources.labels.numbers import are_codes, is_whole, number
from packer.sources.paths.listing import recorded
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.tables import box_columns, dataset_card, objects
from packer.sources.tables.box_columns import BoxColumns, is_empty, plain
from packer.sources.tables.column_roles import holds_pictures
from packer.sources.tables.rows import Cell, TableColumn, TableRows
from packer.sources.tables.run_lengths import has_runs

OBJECTS = "objects"
ONE_CLASS = "object"  # the name of the class where a table has none

# Headings of the class. Those of a later set count only if there is none of an earlier one.
_CLASS = [
    {"label"},
    {"class", "category", "labels", "classes", "categories"},
    {"classname", "labelname", "categoryname", "classlabel", "classlabels"},
    {"classid", "labelid", "categoryid", "categoryids", "target"},
    {"species", "breed", "celltype", "organ"},
]
# The keys of a COCO annotation that a column may give, by its heading. The last are only those
# of objects: in a row, id and area may be about anything.
_OF_ROWS = {
    "iscrowd": "iscrowd", "isgroupof": "iscrowd", "ignore": "ignore", "angle": "angle",
    "rotation": "rotation", "annotationid": "id",
}  # fmt: skip
_OF_OBJECTS = {"id": "id", "area": "area", "segmentation": "segmentation"}
_NO_FIELDS = ("ignore", "angle", "rotation")
_PLACEHOLDER = [0, 0, 1, 1]
_WITH_CLASS = re.compile(r"(.+?\.[A-Za-z]{3,4})_(.+)")


@dataclass
class InstanceRows:
    rows: TableRows
    owners: Sequence[int]  # for each row, the table's row that it came from
    inner: dict[str, str]  # the columns that came from inside a cell, by their keys there
    listed: bool  # whether a row of the table was a whole picture
    box: BoxColumns | None
    rle: str | None
    label: str | None
    coco: dict[str, str]  # the column for each further key of a COCO annotation
    boxes: list[list[float] | None]
    filled: list[bool]  # whether a row has an instance
    placeholders: list[int]  # the rows whose box stands for none

    @property
    def used(self) -> set[str]:
        """The columns that the fields of `coco` hold."""
        held = (name for key, name in self.coco.items() if key not in _NO_FIELDS)
        names = self.rle, self.label, *held, *(self.box.names if self.box else ())
        return set(filter(None, names))


def has_instances(rows: TableRows, keys: Table) -> bool:
    """`objects` needs no key, unless the recipe leaves it out or gives the picture a label."""
    if keys.boxes or keys.rle:
        return True
    if (
        keys.boxes is UNSET
        and OBJECTS in rows.columns
        and objects.holds_boxes(rows.columns[OBJECTS])
    ):
        outer = set(map(str.casefold, rows.columns))
        labels = ["label"] if keys.classes and keys.label is UNSET else keys.label_columns
        labelled = keys.separator or outer.intersection(map(str.casefold, labels))
        left_out = keys.columns is not UNSET and OBJECTS not in keys.columns
        if keys.shared or keys.unlabelled or not (labelled or left_out):
            return True
    for key in [*keys.shared, *["unlabelled"] * bool(keys.unlabelled)]:
        advice = "for the column of labels, write label" if key == "labels" else "add boxes or rle"
        raise RecipeError(f"this key is for tables of instances; {advice}", ["source", key])
    return False


def instance_rows(table: TableRows, keys: Table, path: Path) -> InstanceRows:
    """`path` is the table's file, near which a data set card may lie."""
    written = text.as_list(keys.boxes or (None if keys.rle else OBJECTS))
    names = [table.named(name, "boxes") for name in written]
    spread = objects.Spread(table, range(len(table.places)), {}, False)
    nested = names[0] if len(names) == 1 and objects.is_nested(table.columns[names[0]]) else None
    if nested:
        spread = objects.spread(table, nested)
        names = [spread.inner[key] for key in objects.box_keys(spread.inner)]
        if spread.inner and not names:
            problem = f"the objects in {nested!r} have no box, only {text.some([*spread.inner])}"
            raise RecipeError(problem, ["source", "boxes"])
    rows, inner = spread.rows, spread.inner
    box = _box_columns(names, inner)
    rle = rows.named(keys.rle, "rle") if keys.rle else None
    label = _label(rows, keys, inner, {*names, rle or "", keys.image or ""}, nested)
    if label and not rows.columns[label].class_names:
        key = next((key for key, name in inner.items() if name == label), label)
        feature = [label] if label in table.columns or not nested else [nested, key]
        rows.columns[label].class_names = dataset_card.class_names(path, feature)
    coco = {
        key: name for key, name in _coco_columns(rows, inner).items() if name not in (rle, label)
    }
    boxes: list[list[float] | None] = [None] * len(rows.places)
    if box:
        boxes = box_columns.boxes_of(rows, box.names)
    placeholders = [] if keys.box_units == "shares" else _placeholders(rows, boxes, label)
    for row in placeholders:
        boxes[row] = None
    filled = [numbers is not None for numbers in boxes]
    for name, test in [(rle, has_runs), (coco.get("segmentation"), bool)]:
        if name:
            filled = [a or test(b) for a, b in zip(filled, rows.columns[name].cells, strict=True)]
    return InstanceRows(*spread, box, rle, label, coco, boxes, filled, placeholders)


def _placeholders(rows: TableRows, boxes: list[list[float] | None], label: str | None) -> list[int]:
    """Beside boxes in pixels, the rows of a class such as "No finding" have 0, 0, 1, 1."""
    marked = [row for row, box in enumerate(boxes) if box == _PLACEHOLDER]
    if not (marked and any(max(box) > 2 for box in boxes if box)):
        return []
    if not label:
        return marked
    cells = list(map(_written, rows.columns[label].cells))
    real = {cell for cell, box in zip(cells, boxes, strict=True) if box and box != _PLACEHOLDER}
    return [row for row in marked if cells[row] not in real]


def _coco_columns(rows: TableRows, inner: dict[str, str]) -> dict[str, str]:
    """Ids that are no whole numbers stay a further column."""
    coco = {_OF_ROWS[plain(name)]: name for name in rows.columns if plain(name) in _OF_ROWS}
    known = _OF_ROWS | _OF_OBJECTS
    coco |= {known[plain(key)]: name for key, name in inner.items() if plain(key) in known}
    ids = rows.columns[coco["id"]].cells if "id" in coco else ()
    if not all(is_empty(cell) or isinstance(key_of(_written(cell)), int) for cell in ids):
        del coco["id"]
    return coco


def _box_columns(names: list[str], inner: dict[str, str]) -> BoxColumns | None:
    """Headings that say which number is which count, in whatever order the recipe lists them."""
    headings = {name: name for name in names} | {k: n for k, n in inner.items() if n in names}
    if known := box_columns.by_headings(headings):
        return BoxColumns([headings[name] for name in known.names], known.format)
    return BoxColumns(names) if names else None


def _label(
    rows: TableRows, keys: Table, inner: dict[str, str], taken: set[str], nested: str | None
) -> str | None:
    if nested and not inner:  # as in a test split, there is no object at all
        return None
    joined = _split_classes(rows) if keys.rle else None
    if isinstance(keys.label, str):
        return inner.get(keys.label.removeprefix(f"{nested}.")) or rows.named(keys.label, "label")
    if inner and (within := _class_column(rows, inner)):
        return within
    if keys.label is None:
        return None
    return joined or _class_column(rows, {name: name for name in rows.columns if name not in taken})


def _class_column(rows: TableRows, headings: dict[str, str]) -> str | None:
    names = {key: name for key, name in headings.items() if not holds_pictures(rows.columns[name])}
    headed = [[name for key, name in names.items() if plain(key) in alike] for alike in _CLASS]
    declared = [name for name in names.values() if rows.columns[name].class_names]
    both = [name for some in headed for name in some if name in declared]
    fitting = both[:1] or next(filter(None, headed), declared * (len(declared) == 1))
    if len(fitting) > 1:
        problem = f"{text.some([*map(repr, fitting)])} could each be the class; name one"
        raise RecipeError(problem, ["source", "label"])
    return fitting[0] if fitting else None


def _split_classes(rows: TableRows) -> str | None:
    """Makes two columns of one whose cells are such as a.jpg_2. Gives that of the classes."""
    for name, column in rows.columns.items():
        first = _WITH_CLASS.fullmatch(str(column.cells[0]))
        if first and looks_like_picture(first[1]) and not looks_like_picture(first[0]):
            parts = [_WITH_CLASS.fullmatch(str(cell)) for cell in column.cells]
            column.cells = [p[1] if p else c for p, c in zip(parts, column.cells, strict=True)]
            rows.columns[f"{name}.class"] = TableColumn([p and p[2] for p in parts], untyped=True)
            return f"{name}.class"
    return None


def class_keys(table: InstanceRows, named: Iterable[str]) -> list[Key | None]:
    """Each row's class, or None if it gives none. `named` are the classes that the recipe lists."""
    if not table.label:
        return [ONE_CLASS] * len(table.filled)
    cells = [_written(cell) for cell in table.rows.columns[table.label].cells]
    given = set(cells) - missing_among(cells, set(named))
    numbers = {cell: number(cell) for cell in given}
    whole = {cell: int(n) for cell, n in numbers.items() if n is not None and is_whole(n)}
    keys: dict[str, Key] = {cell: class_key(recorded(cell)) for cell in given}
    keys |= (
        {} if are_codes(whole) else {c: n for c, n in whole.items() if not re.match("0[0-9]", c)}
    )
    return list(map(keys.get, cells))


def _written(cell: Cell) -> str:
    return str(cell).strip() if isinstance(cell, str | int | float) else ""
