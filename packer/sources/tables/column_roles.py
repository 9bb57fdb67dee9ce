"""Which of a table's columns is the picture, and which are the label."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from packer import formats, text
from packer.errors import RecipeError, Unreadable
from packer.files.locators import read_bytes
from packer.recipe.table_keys import RowKeys
from packer.sources.context import SourceContext
from packer.sources.paths.finder import Found
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.tables.delimited import headed
from packer.sources.tables.row_pictures import find_named, written_name
from packer.sources.tables.rows import Cell, Embedded, TableColumn, TableRows
from reader.errors import PackError

_SAMPLE = 20  # cells
_FILE_NAME = "_file_name"
NO_LABELS = {"split", "set", "subset", "fold", "kfold", "usage", "is_valid", "width", "height"}


class Roles(NamedTuple):
    """The values for a recipe's keys."""

    image: str | None  # None unless one column can be meant, and its pictures are there
    label: str | tuple[str, ...] | None
    separator: str | None
    others: list[str]


def label_columns(rows: TableRows, keys: RowKeys) -> list[str]:
    """Those that the recipe or the file itself calls the label."""
    if keys.label is not UNSET:
        return [rows.named(written, "label") for written in keys.label_columns]
    if any(n.casefold() == "label" and not holds_pictures(c) for n, c in rows.columns.items()):
        return [rows.named("label", "label")]
    declared = [name for name, column in rows.columns.items() if column.class_names]
    return declared if len(declared) == 1 else []


def image_column(rows: TableRows, root: Path, keys: RowKeys, label: Collection[str]) -> str:
    if keys.image:
        return rows.named(keys.image, "image")
    names = [name for name in rows.columns if name not in label]
    fitting = _image_candidates(rows, root, names) or [names[at] for at in headed(names, "path")]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        problem = f"{text.some([*map(repr, fitting)])} could each be the picture; name one"
    else:
        problem = (
            f"no column of {rows.name} holds pictures, or names those under {root}; "
            f"check root, or name one of {rows.listed()}"
        )
    raise RecipeError(problem, ["source", "image"])


def holds_pictures(column: TableColumn) -> bool:
    """Whether its cells are the bytes of pictures. An npy file may as well hold features."""
    if column.pictures:
        return True
    for cell in _first(column):
        with suppress(Unreadable):
            if isinstance(cell, Embedded) and not cell.name.lower().endswith(".npy"):
                formats.identify(read_bytes(cell.file))
                return True
    return False


def file_name_field(rows: TableRows, name: str, root: Path) -> str | None:
    """For Hugging Face, the column depth_file_name names the pictures of the field depth."""
    if not name.endswith(_FILE_NAME):
        return None
    written = list(filter(looks_like_picture, _written(rows.columns[name])))
    there = _present(root, written)
    return name.removesuffix(_FILE_NAME) if mostly(cell in there for cell in written) else None


def likely(rows: TableRows, root: Path) -> Roles:
    """A guess, for a recipe that a person will look over."""
    names = [name for name in rows.columns if name.casefold() != "label"]
    fitting = _image_candidates(rows, root, names)
    image = fitting[0] if len(fitting) == 1 else None
    if image and not holds_pictures(rows.columns[image]):
        written = _written(rows.columns[image])
        image = image if _present(root, written) else None
    others = [n for n, c in rows.columns.items() if n not in fitting and not holds_pictures(c)]
    label = _likely_label(rows, [name for name in others if name.casefold() not in NO_LABELS])
    separator = _likely_separator(rows.columns[label[0]]) if len(label) == 1 else None
    others = [name for name in rows.columns if name != image and name not in label]
    return Roles(image, label[0] if len(label) == 1 else tuple(label) or None, separator, others)


def _image_candidates(rows: TableRows, root: Path, names: list[str]) -> list[str]:
    """Bytes count before paths, and paths before ids. Among equals, the heading decides."""
    fitting = [name for name in names if holds_pictures(rows.columns[name])]
    written = {name: _written(rows.columns[name]) for name in names}
    paths = [name for name, cells in written.items() if mostly(map(looks_like_picture, cells))]
    if not fitting and len(paths) == 1:
        return paths
    if not fitting:
        untyped = [name for name in names if rows.columns[name].untyped]
        there = _present(root, [*untyped, *(cell for cells in written.values() for cell in cells)])
        found = [name for name in names if mostly(cell in there for cell in written[name])]
        fitting = [name for name in found if name in paths] or found or paths
        if data := [name for name in fitting if name in there and name not in written[name]]:
            raise PackError(
                f"{rows.name} starts with the picture {data[0]}; put a row of headings above it"
            )
    if "image" in fitting:
        return ["image"]
    if fitting and all(name.endswith(_FILE_NAME) for name in fitting):
        return [min(fitting, key=lambda name: (name != f"image{_FILE_NAME}", "mask" in name))]
    return [fitting[at] for at in headed(fitting, "path")] or fitting


def _first(column: TableColumn) -> list[Cell]:
    return list(islice((cell for cell in column.cells if cell not in (None, "")), _SAMPLE))


def _written(column: TableColumn) -> list[str]:
    return [name for name in map(written_name, _first(column)) if name and len(name) < 1000]


def mostly(answers: Iterable[bool]) -> bool:
    votes = list(answers)
    return 2 * sum(votes) > len(votes)


def _present(root: Path, names: list[str]) -> set[str]:
    """Those that name pictures."""
    found = find_named(root, names, SourceContext.without_recipe())
    return {name for name, file in found.items() if isinstance(file, Found)}


def _likely_label(rows: TableRows, names: list[str]) -> list[str]:
    declared = [name for name in names if rows.columns[name].class_names]
    usual = [name for name in names if name.casefold() == "tags"]
    labels = [name for name in names if name.casefold() == "label"]
    if known := labels or declared or [names[at] for at in headed(names, "label")] or usual:
        return known[:1]
    values = {name: set(map(str, rows.columns[name].cells)) - {"", "None"} for name in names}
    flags = [name for name in names if set() < values[name] <= {"0", "1", "0.0", "1.0"}]
    if len(flags) > 1:
        return flags
    return names if len(names) == 1 and len(values[names[0]]) < len(rows.places) else []


def _likely_separator(column: TableColumn) -> str | None:
    """One that joins names which also stand alone, or few names in many ways."""
    cells = {cell for cell in column.cells if isinstance(cell, str)}
    for mark in "|;, ":
        several = [cell.split(mark) for cell in cells if mark in cell]
        joined = {part.strip() for parts in several for part in parts}
        lengths = {len(cell.split(mark)) for cell in cells}
        combined = len(lengths) > 1 and 1.5 * len(joined) < sum(map(len, several))
        if combined or mostly(any(part.strip() in cells for part in parts) for parts in several):
            return mark
    return None
