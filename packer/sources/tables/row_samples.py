"""From rows to samples: pictures, a label, and a field for each further column."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.recipe.table_keys import RowKeys
from packer.sources.context import SourceContext
from packer.sources.labels.other_splits import check_other_splits
from packer.sources.source import TEXT, Source
from packer.sources.tables import column_roles
from packer.sources.tables.column_fields import Values, field_of
from packer.sources.tables.coordinates import check_coordinates
from packer.sources.tables.label_column import by_heading
from packer.sources.tables.row_labels import class_names, labels_of
from packer.sources.tables.row_pictures import pictures_of
from packer.sources.tables.rows import TableRows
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
    rows: TableRows, roots: Sequence[Path], split: TableSplit, keys: RowKeys, context: SourceContext
) -> Source:
    """`roots` has, for each row, the folder in which its paths are looked up."""
    if not rows.places:
        raise PackError(f"{rows.name} has no rows")
    named = column_roles.label_columns(rows, keys)
    image = column_roles.image_column(rows, roots[0], keys, named)
    label = named or (by_heading(rows, image, keys, context) if keys.label is UNSET else [])
    if not label and keys.label is UNSET and (keys.separator or keys.classes is not UNSET):
        raise RecipeError(f"name the label's column: one of {rows.listed()}", ["source", "label"])
    further = _further(rows, keys, {image, *named}, context)
    pictured = {"image": image} | _further_pictures(rows, roots[0], further, bool(label), context)
    fields: dict[str, Values] = {}
    classes: dict[int, str] = {}
    if label:
        fields["label"], classes, ranked = labels_of(rows, label, keys, context)
        if ranked:
            _check_other_splits(split, label[0], classes, keys, context)
    kept, pictures = pictures_of(rows, roots, pictured, context)
    paths = {row: picture.name for row, picture in zip(kept, pictures["image"], strict=True)}
    fields["path"] = Values(TEXT, [paths.get(row) for row in range(len(rows.places))])
    for name, column in further.items():
        try:
            if name not in pictured:
                fields[name] = field_of(rows, column, name, context)
        except Unreadable as error:
            if keys.columns is not UNSET:
                raise RecipeError(f"{error}; leave it out", ["source", "columns"]) from None
            context.findings.add("column_unread", str(error))
    packed = [column for name, column in further.items() if name in fields or name in pictured]
    check_coordinates(rows, label, packed, pictures["image"], context)
    records: list[dict[str, object]] = [
        {name: values.values[row] for name, values in fields.items()} for row in kept
    ]
    layout = {name: values.field for name, values in fields.items()}
    return Source(pictures, layout, records, classes=classes)


def _check_other_splits(
    split: TableSplit, label: str, classes: dict[int, str], keys: RowKeys, context: SourceContext
) -> None:
    def classes_in(path: Path) -> set[str]:
        rows = split.rows_in(path, label)
        return class_names(rows.columns[rows.named(label, "label")], keys)

    check_other_splits(split.path, classes.values(), classes_in, context)


def _further_pictures(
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


def _further(
    rows: TableRows, keys: RowKeys, used: set[str], context: SourceContext
) -> dict[str, str]:
    """The other columns to keep, by the names of their fields."""
    if keys.columns is UNSET:
        columns = [column for column in rows.columns if column not in used]
    else:
        columns = list(dict.fromkeys(rows.named(written, "columns") for written in keys.columns))
    further = {}
    # Segmentation sets call their masks so.
    masks = "label" in rows.columns and column_roles.holds_pictures(rows.columns["label"])
    taken = _TAKEN - {"label"} if masks and len(used) == 1 else _TAKEN
    for column in columns:
        if column in used and column in _TAKEN:
            continue
        name = text.storable(column)
        while name in taken or not name or (name != column and name in rows.columns):
            name = f"column_{name}"
        if name != column:
            context.findings.add("column_renamed", f"{column!r} is the field {name}")
        further[name] = column
    return further
