"""From rows to samples: pictures, a label, and a field for each further column."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.recipe.table_keys import RowKeys, Table
from packer.sources.context import SourceContext
from packer.sources.labels.doubts import PLACEHOLDER
from packer.sources.labels.other_splits import check_other_splits
from packer.sources.source import TEXT, Source
from packer.sources.tables import column_roles
from packer.sources.tables.column_fields import Values, field_of
from packer.sources.tables.coordinates import check_coordinates
from packer.sources.tables.label_column import by_heading
from packer.sources.tables.row_labels import class_names, labels_of
from packer.sources.tables.row_pictures import pictures_of
from packer.sources.tables.rows import TableColumn, TableRows
from packer.sources.tables.selection import chosen_rows
from reader.errors import PackError

# The build and the reader give these names to fields of their own.
_TAKEN = {
    "image", "label", "path", "original_size", "valid_size", "resize_scale", "resize_offset",
    "image_min", "image_max",
}  # fmt: skip


class TableSplit(NamedTuple):
    """Where the rows come from, and how to read some columns of another split's file."""

    path: Path
    rows_in: Callable[[Path, str], TableRows]  # given the label's column


def samples_of(
    rows: TableRows, roots: Sequence[Path], split: TableSplit, keys: RowKeys,
    context: SourceContext, whole: TableRows | None = None,
) -> Source:  # fmt: skip
    """`roots` has, for each row, the folder in which its paths are looked up.

    `whole` is the table that `where` took the rows from.
    """
    if not rows.places:
        raise PackError(f"{rows.name} has no rows")
    named = column_roles.label_columns(rows, keys)
    image = column_roles.image_column(rows, roots[0], keys, named)
    label = named or (by_heading(rows, image, keys, context) if keys.label is UNSET else [])
    if not label and keys.label is UNSET and (keys.separator or keys.classes is not UNSET):
        raise RecipeError(f"name the label's column: one of {rows.listed()}", ["source", "label"])
    further = further_columns(rows, keys, {image, *named}, context)
    pictured = {"image": image} | further_pictures(rows, roots[0], further, bool(label), context)
    fields: dict[str, Values] = {}
    classes: dict[int, str] = {}
    if label:
        fields["label"], classes, ranked = labels_of(rows, label, keys, context)
        if whole and (wider := _with_classes_of(whole, label, classes, ranked, keys, context)):
            fields["label"], classes, _ = labels_of(rows, label, wider, context)
        if ranked:
            _check_other_splits(split, label[0], classes, keys, context)
    kept, pictures = pictures_of(rows, roots, pictured, not whole, context)
    for picture in chain.from_iterable(zip(*pictures.values(), strict=True)):
        if picture.orientation != 1:
            context.findings.add("exif_applied", picture.name)
    paths = {row: picture.name for row, picture in zip(kept, pictures["image"], strict=True)}
    fields["path"] = Values(TEXT, [paths.get(row) for row in range(len(rows.places))])
    for name, column in further.items():
        with unless_unreadable(keys, context):
            if name not in pictured:
                fields[name] = field_of(rows, column, name, context)
    packed = [column for name, column in further.items() if name in fields or name in pictured]
    check_coordinates(rows, label, packed, pictures["image"], context)
    records: list[dict[str, object]] = [
        {name: values.values[row] for name, values in fields.items()} for row in kept
    ]
    layout = {name: values.field for name, values in fields.items()}
    return Source(pictures, layout, records, classes=classes)


@contextmanager
def unless_unreadable(keys: RowKeys, context: SourceContext) -> Iterator[None]:
    """Leaves out a column that no field can hold, unless the recipe asks for it."""
    try:
        yield
    except Unreadable as error:
        if keys.columns is not UNSET:
            raise RecipeError(f"{error}; leave it out", ["source", "columns"]) from None
        context.findings.add("column_unread", str(error))


def _with_classes_of(
    whole: TableRows, label: list[str], classes: dict[int, str], ranked: bool, keys: RowKeys,
    context: SourceContext,
) -> RowKeys | None:  # fmt: skip
    """The keys with the classes of all rows, so that each part of a table gets the same labels."""
    column = whole.columns[label[0]]
    fixed = keys.classes or column.class_names or (context.like and context.like.classes)
    if fixed or not classes or not isinstance(keys, Table) or isinstance(keys.label, tuple):
        return None
    cells = [column.cells[row] for row in chosen_rows(whole, keys, only=label)]
    others = class_names(TableColumn(cells), keys).difference(classes.values())
    others = {name for name in others if not PLACEHOLDER.fullmatch(name)}
    if ranked:
        wider = tuple(sorted({*classes.values(), *others}))
        return replace(keys, classes=wider) if others else None
    numbers = {int(name): name for name in others if name.isdecimal() and len(name) < 19}
    are_classes = all(name == str(number) for number, name in numbers.items())
    return replace(keys, classes=classes | numbers) if numbers and are_classes else None


def _check_other_splits(
    split: TableSplit, label: str, classes: dict[int, str], keys: RowKeys, context: SourceContext
) -> None:
    def classes_in(path: Path) -> set[str]:
        rows = split.rows_in(path, label)
        return class_names(rows.columns[rows.named(label, "label")], keys)

    check_other_splits(split.path, classes.values(), classes_in, context)


def further_pictures(
    rows: TableRows, root: Path, further: dict[str, str], labelled: bool, context: SourceContext
) -> dict[str, str]:
    """The columns that are pixel fields, by the names of those."""
    pictured = {}
    taken = {"", *further, *(_TAKEN if labelled else _TAKEN - {"label"})}
    for name, column in further.items():
        if name in context.recipe.fields or column_roles.holds_pictures(rows.columns[column]):
            pictured[name] = column
        elif (short := column_roles.file_name_field(rows, column, root)) is not None:
            pictured[name if short in taken else short] = column
    return pictured


def further_columns(
    rows: TableRows, keys: RowKeys, used: set[str], context: SourceContext,
    own: Collection[str] = (),
) -> dict[str, str]:  # fmt: skip
    """The other columns to keep, by the names of their fields. `own` are the source's fields."""
    if keys.columns is UNSET:
        columns = [column for column in rows.columns if column not in used]
    else:
        columns = list(dict.fromkeys(rows.named(written, "columns") for written in keys.columns))
    further = {}
    # Segmentation sets call their masks so.
    masks = "label" in rows.columns and column_roles.holds_pictures(rows.columns["label"])
    taken = _TAKEN - {"label"} if masks and len(used) == 1 else _TAKEN
    for column in columns:
        if column in used and (column in _TAKEN or column in own):
            continue
        name = text.storable(column)
        while name in taken or name in own or not name or (name != column and name in rows.columns):
            name = f"column_{name}"
        if name != column:
            context.findings.add("column_renamed", f"{column!r} is the field {name}")
        further[name] = column
    return further
