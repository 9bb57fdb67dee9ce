"""From a table of instances to samples: one for each picture, with the fields of `coco`."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from itertools import compress
from pathlib import Path

import xxhash
from msgspec import UNSET
from msgspec.structs import replace

from packer.errors import RecipeError
from packer.files.locators import read_bytes
from packer.recipe.instance_keys import TableInstances
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.instances import annotated
from packer.sources.instances.annotation import Key, key_of
from packer.sources.instances.box_formats import as_xywh
from packer.sources.instances.label_files import image_ids
from packer.sources.labels.numbers import number
from packer.sources.paths.listing import recorded, stem_of
from packer.sources.source import Source, SourcePicture
from packer.sources.tables import column_roles, row_checks
from packer.sources.tables.background import with_background
from packer.sources.tables.box_columns import is_empty, plain
from packer.sources.tables.coordinates import check_coordinates
from packer.sources.tables.instance_classes import Classes, classes_of
from packer.sources.tables.instance_fields import (
    RowAnnotator,
    RowImage,
    further_fields,
    is_constant,
)
from packer.sources.tables.instance_rows import OBJECTS, InstanceRows, instance_rows
from packer.sources.tables.row_annotations import RowAnnotations
from packer.sources.tables.row_pictures import pictures_of, written_name
from packer.sources.tables.row_samples import TableSplit, further_columns, further_pictures
from packer.sources.tables.rows import Embedded, TableRows
from packer.sources.tables.selection import chosen_rows

_OWN = ("image_id", "boxes", "labels", "iscrowd", "area", "annotation_id", "masks")
_SAMPLE = 5000  # rows, to find the column of pictures
_SIZES = [("imageheight", "imagewidth"), ("imgheight", "imgwidth"), ("height", "width")]

Groups = list[list[int]]  # each picture's rows
Sides = tuple[float, float]


def samples_of(
    whole: TableRows, roots: Sequence[Path], split: TableSplit, keys: Table,
    codes: Mapping[str, str], context: SourceContext,
) -> Source:  # fmt: skip
    """`roots` has, for each row, the folder in which its paths are looked up.

    `codes` has the names of classes that the table gives by a code.
    """
    unread = set(whole.problems)
    table = instance_rows(whole, keys, split.path)
    rows, roots = table.rows, [roots[row] for row in table.owners]
    source = _instance_keys(table, keys)
    chosen = chosen_rows(rows, keys, [at for at, row in enumerate(table.owners) if row in unread])
    unlike = table.used | set(table.inner.values())
    image = column_roles.image_column(rows.taking(chosen[:_SAMPLE]), roots[chosen[0]], keys, unlike)
    if keys.unlabelled == "background":
        table, roots, chosen = with_background(table, image, roots, chosen, context)
        rows = table.rows
    of_row = _pictures_of_rows(table, image, roots)
    classes = classes_of(table, of_row, chosen, split, keys, source, codes, context)
    row_checks.check_splits(table, image, of_row, chosen, roots, keys, context)
    row_checks.check_boxless(table, classes.keys, of_row, chosen, context)
    for row in sorted(set(table.placeholders).intersection(chosen)):
        context.findings.add("box_placeholder", rows.places[row])
    groups = _groups(table, of_row, chosen, classes, source)
    if not table.listed and source.repeated != "keep":
        groups = row_checks.without_repeats(table, groups, image, context)
    sizes = _annotated_sizes(table, groups, source)

    ids = _id_column(rows, image, groups)
    listed = keys.columns and tuple(c for c in keys.columns if c != (keys.boxes or OBJECTS))
    used = {image, *table.used, *filter(None, [ids])}
    columns = further_columns(rows, replace(keys, columns=listed), used, context, _OWN)
    pictured = {"image": image} | further_pictures(rows, roots[0], columns, True, context)
    columns = {name: column for name, column in columns.items() if column not in pictured.values()}
    further = further_fields(table, groups, columns, keys, context)
    groups, pictures = _pictures(rows, groups, roots, pictured, keys, context)
    if groups:
        packed = [column for name, column in columns.items() if name in further.fields]
        check_coordinates(rows, (), packed, pictures["image"], context)

    images = _images(rows, groups, _image_ids(rows, ids, image, groups, pictures["image"]), sizes)
    annotations = RowAnnotations(table, classes, further, keys, source, context)
    sound = annotations.fill(list(zip(images, pictures["image"], strict=True)))
    stored = [
        (one, replace(picture, orientation=1))
        for one, picture in sound
        if one.filled or source.empty == "keep"
    ]
    has_masks = annotations.has_masks if source.masks is UNSET else source.masks == "from_boxes"
    each = tuple(further.of_instances)
    annotator = RowAnnotator(classes.labels, has_masks, 0, context.recipe.limits, further=each)
    result = annotated.source_of(stored, annotator, classes.names, further.fields, source, context)
    samples = [one.is_sample for one in images]
    others = {name: list(compress(some, samples)) for name, some in pictures.items()}
    return dataclasses.replace(result, pictures=others | result.pictures)


def _groups(
    table: InstanceRows, of_row: Sequence[Hashable], chosen: Sequence[int], classes: Classes,
    source: TableInstances,
) -> Groups:  # fmt: skip
    """In the order of their first rows, without those that `empty` drops."""
    groups: dict[Hashable, list[int]] = {}
    for row in chosen:
        groups.setdefault(of_row[row], []).append(row)
    if source.empty == "keep":
        return list(groups.values())
    wanted = {row for row in chosen if table.filled[row] and classes.keys[row] in classes.labels}
    wanted.update(table.rows.problems)
    return [group for group in groups.values() if not wanted.isdisjoint(group)]


def _pictures(
    rows: TableRows, groups: Groups, roots: Sequence[Path], columns: dict[str, str], keys: Table,
    context: SourceContext,
) -> tuple[Groups, dict[str, list[SourcePicture]]]:  # fmt: skip
    """Those that can be used. One row that cannot be read costs its whole picture."""
    for column in list(columns.values())[1:]:
        if not is_constant(rows, column, groups):
            problem = f"{column!r} has a picture for each instance; list the other columns"
            raise RecipeError(problem, ["source", "columns"])
    firsts = [next((row for row in group if row in rows.problems), group[0]) for group in groups]
    whole = not keys.where and keys.empty != "drop"
    some = rows.taking(firsts, columns.values())
    kept, pictures = pictures_of(some, [roots[row] for row in firsts], columns, whole, context)
    return [groups[at] for at in kept], pictures


def _images(
    table: TableRows, groups: Groups, ids: Sequence[Key], sizes: Mapping[int, Sides]
) -> list[RowImage]:
    """With no instances yet."""
    images = []
    for rows, key in zip(groups, ids, strict=True):
        place, (high, wide) = table.places[rows[0]], sizes.get(rows[0], (None, None))
        images.append(RowImage(high, wide, key, upright=True, plain=True, rows=rows, place=place))
    return images


def _instance_keys(table: InstanceRows, keys: Table) -> TableInstances:
    """Numbers are labels as they stand, unless the recipe has them ranked."""
    ranked = keys.first_label or keys.classes is not UNSET
    defaults = {"labels": "index" if ranked else "id", "classes": keys.classes}
    if table.box and table.box.format:
        defaults["box_format"] = table.box.format
    try:
        return TableInstances(table.rows.name, (), **defaults | keys.shared)  # type: ignore[arg-type]
    except ValueError as error:
        raise RecipeError(str(error), ["source"]) from None


def _pictures_of_rows(table: InstanceRows, image: str, roots: Sequence[Path]) -> list[Hashable]:
    """For each row, a value that the rows of one picture share.

    An instance with no picture may be one of the picture above, and so costs that picture.
    """
    if table.listed:
        return list(table.owners)
    pictures: list[Hashable] = []
    for row, cell in enumerate(table.rows.columns[image].cells):
        if isinstance(cell, Embedded):
            pictures.append(xxhash.xxh3_128_digest(read_bytes(cell.file)))
        elif name := written_name(cell):
            pictures.append((roots[row], name))
        elif row and table.filled[row] and is_empty(cell):
            advice = "if it is that of the row above, as under merged cells, write it in every row"
            table.rows.refuse(row, image, f"it has no picture; {advice}")
            pictures.append(pictures[-1])
        else:
            pictures.append(row)
    return pictures


def _id_column(rows: TableRows, image: str, groups: Groups) -> str | None:
    """A column image_id beside that of the pictures, if it has one id for each."""
    column = rows.columns.get("image_id")
    if not column or image == "image_id" or not is_constant(rows, "image_id", groups):
        return None
    cells = (column.cells[group[0]] for group in groups if group[0] not in rows.problems)
    return "image_id" if all(isinstance(c, str | int) and not is_empty(c) for c in cells) else None


def _image_ids(
    rows: TableRows, ids: str | None, image: str, groups: Groups, pictures: list[SourcePicture]
) -> Sequence[Key]:
    """All are text, or all are whole numbers."""
    cells = [rows.columns[ids or image].cells[group[0]] for group in groups]
    names = [recorded(written_name(c) or p.name) for c, p in zip(cells, pictures, strict=True)]
    if not ids:
        return image_ids(names, list(map(stem_of, names)))
    numbers = [key for name in names if isinstance(key := key_of(name), int)]
    return numbers if len(numbers) == len(names) else names


def _annotated_sizes(
    table: InstanceRows, groups: Groups, source: TableInstances
) -> dict[int, Sides]:
    """By its first row, a picture's height and width, if the table says at which it was annotated.

    Columns with those headings are about something else if most boxes do not lie within them, or
    if they differ between the rows of many pictures. Otherwise a row that differs is refused.
    """
    rows = table.rows
    spelt = {plain(name): name for name in rows.columns if name not in table.used}
    names = next(([spelt[n] for n in pair] for pair in _SIZES if spelt.keys() >= {*pair}), [])
    if not names or source.box_units == "percent":
        return {}
    side = cache(lambda cell: float(number(cell) or 0))
    sizes: dict[int, Sides] = {}
    inside, differing = [], []
    for group in groups:
        given: dict[Sides, int] = {}  # each size, and its first row
        for row in group:
            height, width = (side(str(rows.columns[name].cells[row])) for name in names)
            if not 1 <= min(height, width) <= max(height, width) < 2**20:
                continue
            given.setdefault((height, width), row)
            if box := table.boxes[row]:
                x, y, wide, high = as_xywh(box, source.box_format or "xywh")
                inside.append(max(box) > 2 and x + wide <= width + 1 and y + high <= height + 1)
        if given:
            sizes[group[0]] = next(iter(given))
        differing += [[*given.values()][:2]] if len(given) > 1 else []
    several = sum(len(group) > 1 for group in groups)
    if 2 * sum(inside) < len(inside) or len(differing) > max(several / 4, 1):
        return {}
    for first, row in differing:
        rows.refuse(row, ", ".join(names), f"{rows.places[first]} gives this picture another size")
    return sizes
