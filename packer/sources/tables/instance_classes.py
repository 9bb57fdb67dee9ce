"""The classes of a table's instances, and their labels."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from packer.recipe.instance_keys import TableInstances
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.instances import categories
from packer.sources.instances.annotation import Key
from packer.sources.instances.categories import class_key
from packer.sources.labels.naming import given_classes, listed
from packer.sources.paths.listing import composed
from packer.sources.tables.instance_rows import ONE_CLASS, InstanceRows, class_keys, instance_rows
from packer.sources.tables.row_samples import TableSplit
from packer.sources.tables.selection import chosen_rows


class Classes(NamedTuple):
    keys: list[Key | None]  # each row's category
    labels: dict[Key, int]  # of the categories that are kept
    names: dict[int, str]


def classes_of(
    table: InstanceRows, pictures: Sequence[Hashable], chosen: Sequence[int],
    split: TableSplit, keys: Table, source: TableInstances, codes: Mapping[str, str],
    context: SourceContext,
) -> Classes:  # fmt: skip
    """`pictures` tells each row's picture, and `codes` the names that some cells stand for.

    Only the `chosen` rows are packed. The classes of the other rows have labels too, so that all
    splits of a table get the same.
    """
    given = given_classes(source.classes, context)
    found = class_keys(table, [*given.values(), *codes])
    known = given or (context.like.classes if context.like else {})
    if not table.label and len(known) == 1:  # it names the only class
        codes = dict.fromkeys([ONE_CLASS], *known.values())
    found = _mapped(found, {class_key(code): class_key(name) for code, name in codes.items()})
    for row in chosen:
        if table.filled[row] and found[row] is None:
            table.rows.refuse(row, table.label or "", "its instance has no class")
    declared = table.rows.columns[table.label].class_names if table.label else ()
    names: dict[Key, str] = {key: composed(name) for key, name in enumerate(declared)}
    if names and not set(names.values()).isdisjoint(given.values()):  # the recipe reorders them
        found = _mapped(found, {key: class_key(name) for key, name in names.items()})
        names = {}
    elif any(isinstance(key, str) for key in found):  # the cells have the names themselves
        found = _mapped(found, {class_key(name): key for key, name in names.items()})
    counted = chosen_rows(table.rows, keys, only=[table.label or ""])
    present = set(_present(table, found, pictures, counted))
    used = present & {found[row] for row in chosen if table.filled[row]}
    numbers = all(isinstance(key, int) for key in present)
    if given and numbers and not set(map(str, used)) <= set(given.values()):  # it names them
        if not source.categories:
            listed(map(str, used), source.classes, context.aside())  # raises if it lacks one
        names = dict(given.items())
        source = replace(source, classes=UNSET, labels="index" if source.first_label else "id")
    elif names:
        for key in sorted(used - names.keys(), key=str):
            context.findings.add("category_undeclared", str(key))
            names[key] = str(key)
    else:
        names = categories.names_in_use(present, source, context)
        categories.check_ranks(
            split.path, names, partial(_classes_in, split, keys), source, context
        )
    names = categories.kept(source, names)
    labels, classes = categories.labels_of(source, names, used & names.keys(), context)
    return Classes(found, {key: label for key, label in labels.items() if key in names}, classes)


def _mapped(found: list[Key | None], others: Mapping[Key, Key]) -> list[Key | None]:
    return [None if key is None else others.get(key, key) for key in found]


def _classes_in(split: TableSplit, keys: Table, path: Path) -> set[Key]:
    """Those of another split's table."""
    other = instance_rows(split.rows_in(path, ""), keys, path)
    theirs = zip(class_keys(other, ()), other.filled, strict=True)
    return {key for key, filled in theirs if filled and key is not None}


def _present(
    table: InstanceRows, found: list[Key | None], pictures: Sequence[Hashable], rows: Sequence[int]
) -> Iterator[Key]:
    """An empty row names a class where its picture has rows for several. "No finding" is none."""
    absent = defaultdict(set)
    for row in rows:
        if (key := found[row]) is not None:
            if table.filled[row]:
                yield key
            else:
                absent[pictures[row]].add(key)
    for row in rows if absent else ():
        if pictures[row] in absent and (key := found[row]) is not None:
            absent[pictures[row]].add(key)
    yield from (key for named in absent.values() if len(named) > 1 for key in named)
