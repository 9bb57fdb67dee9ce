"""Recognises WebDataset shards, and tables that hold or name pictures."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import msgspec

from packer import text
from packer.commands.init import folders
from packer.commands.init.contents import (
    base_stem,
    check_encoding,
    common_folder,
    pictures_among,
    with_extension,
)
from packer.commands.init.guess import Guess
from packer.commands.init.picture_columns import template_of
from packer.commands.init.split_column import SplitColumn, split_column
from packer.commands.init.splits import matcher, train_first, training, validation_of
from packer.errors import DamagedArchive, RecipeError
from packer.files.archives import TAR_EXTENSIONS
from packer.files.tree import members_in_order
from packer.recipe.key_types import PlainKeys
from packer.recipe.table_keys import RowKeys, Table
from packer.sources.context import SourceContext
from packer.sources.paths.splits import split_of
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.table import read_rows
from packer.sources.tables.class_tables import class_table
from packer.sources.tables.column_roles import NO_LABELS, Roles, label_columns, likely
from packer.sources.tables.delimited import headed
from packer.sources.tables.instance_columns import instance_keys
from packer.sources.tables.instance_rows import instance_rows
from packer.sources.tables.label_column import by_heading
from packer.sources.tables.rows import TableRows
from packer.sources.tables.selection import chosen_rows
from reader.errors import PackError

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_SPLIT_COLUMNS = ("split", "set", "subset", "usage", "is_valid", "partition")
_TRIED = 12  # tables


def webdataset(root: Path, names: list[str]) -> Guess | None:
    """Most members of a shard lie beside another of their name, or there are numbered shards."""
    if not (shards := train_first(with_extension(names, *TAR_EXTENSIONS))):
        return None
    members = _first_members([root / name for name in shards])
    keys = Counter(re.sub(r"\.[^/]*$", "", name) for name in members)
    pattern = _numbered(shards[0], names)
    several = sum(map(bool, map(matcher(pattern), shards))) > 1
    grouped = 2 * sum(count > 1 for count in keys.values()) > len(keys)
    flat = len(set(map(posixpath.dirname, members))) == 1
    if any(map(looks_like_picture, members)) and (grouped or (flat and several)):
        return Guess("WebDataset shards", {"type": "webdataset", "shards": root / pattern})
    return None


def _first_members(shards: list[Path]) -> list[str]:
    """Those of the first that is not damaged."""
    for shard in shards[:-1]:
        with suppress(DamagedArchive):
            return [name for name, _ in members_in_order(shard)]
    return [name for name, _ in members_in_order(shards[-1])]


class _Table(NamedTuple):
    name: str
    folder: str  # of its pictures
    roles: Roles
    instances: PlainKeys  # the keys that make it a table of instances
    splits: SplitColumn | None
    validation_folder: str
    classes: set[str]  # of its instances, as they are written


def table(root: Path, names: list[str]) -> Guess | None:
    tables, pictures = train_first(with_extension(names, *_TABLES)), pictures_among(names)
    firsts: dict[str, str] = {}  # one of each run of numbered files
    for name in tables:
        firsts.setdefault(_shape(name), name)
    found: list[_Table] = []
    for name in list(firsts.values())[:_TRIED]:
        with suppress(PackError):
            found += filter(None, [_examined(root, name, pictures)])
    found.sort(key=_rank)
    if not found:
        return None
    name, folder, roles, instances, splits, validation_folder, kinds = found[0]
    if split_of(name) in ("val", "test") or "submission" in name:  # it is no stand-in
        check_encoding(root, [n for n in tables[:_TRIED] if split_of(n) == "train"])
    source: PlainKeys = {"type": "table", "table": root / _numbered(name, names)}
    if {folder, validation_folder} != {posixpath.dirname(name)}:
        source["root"] = root / folder
    source |= {key: value for key, value in _columns(roles).items() if value or not instances}
    guess = Guess(f"a table{' of instances' * bool(instances)}, {name}", source | instances)
    classes = pictures and not instances and folders.labelling(training(pictures))[1]
    guess.doubtful = bool(classes and not roles.label and base_stem(name) != "metadata")
    if kinds and (listing := _class_file(root, tables, kinds)):
        guess.source["classes"] = root / listing
    if roles.others:
        fitting = [c for c in roles.others if c.casefold() not in NO_LABELS and not roles.label]
        which = " or ".join(fitting) if len(fitting) < 4 else "among them"
        advice = f"; if the label is {which}, name it as label" * bool(fitting)
        guess.notes.append(f"further columns: {text.some(roles.others)}{advice}")
    if splits:
        _choose_split(guess, splits, root / validation_folder)
    elif (twin := _validation(found)) and not validation_of(guess.source, root, names):
        guess.validation = {"table": root / _numbered(twin.name, names), "root": root / twin.folder}
    for column in (c for c in roles.others if c.lower() in _SPLIT_COLUMNS and not splits):
        guess.notes.append(f"ALL rows are packed; to choose some, add where: {{{column}: VALUE}}")
    if others := [other.name for other in found[1:] if split_of(other.name) != "val"]:
        guess.notes.append(f"other tables: {text.some(others, 6)}")
    return guess


def _class_file(root: Path, tables: list[str], kinds: set[str]) -> str | None:
    """The shortest table that describes all codes, or that numbers all classes from 0 or 1.

    Others of two columns may hold counts or colours.
    """
    lengths = {}
    for name in [name for name in tables if "class" in base_stem(name).lower()][:_TRIED]:
        with suppress(PackError):
            listed = class_table(root / name) or {}
            keys = set(map(str, listed))
            numbered = any(keys == {str(at + n) for n in range(len(keys))} for at in (0, 1))
            described = kinds <= keys and (numbered or "description" in base_stem(name).lower())
            if described or (numbered and kinds <= set(listed.values())):
                lengths[name] = len(listed)
    return min(lengths, key=lengths.__getitem__, default=None)


def _validation(found: list[_Table]) -> _Table | None:
    """The only validation table with the columns of the first, however else it is named."""
    first, *others = found
    alike = [
        one
        for one in others
        if (split_of(first.name), split_of(one.name)) == ("train", "val")
        and (one.roles[:2], one.instances) == (first.roles[:2], first.instances)
    ]
    return alike[0] if len(alike) == 1 else None


def _rank(one: _Table) -> tuple[object, ...]:
    split = ["train", None, "val", "test"].index(split_of(one.name))
    annotates = one.roles.label or one.instances
    return not annotates, "submission" in one.name, split, not one.instances


def _choose_split(guess: Guess, splits: SplitColumn, validation_root: Path) -> None:
    guess.source["where"] = splits.where("train")
    if "val" in splits.values:
        guess.validation = {"where": splits.where("val")}
        guess.validation |= {"root": validation_root} if "root" in guess.source else {}
    if rest := [v for split in ("test", None) for v in splits.values.get(split, ())]:
        guess.notes.append(
            f"NOT packed: the rows whose {splits.name} is {text.some([*map(repr, rest)])}"
        )


def _examined(root: Path, name: str, pictures: list[str]) -> _Table | None:
    """None unless it holds pictures, or names some that are there."""
    rows = read_rows(root / name, posixpath.basename(name), ())
    instances = instance_keys(rows)
    splits = split_column(rows)
    label, kinds = None, set[str]()
    if instances:
        rows, label, kinds = _without_instances(rows, root / name, instances)

    def placed(split: str) -> tuple[str, Roles] | None:
        part = rows
        if splits:
            keys = msgspec.convert({"table": name, "where": splits.where(split)}, Table)
            part = rows.taking(chosen_rows(rows, keys))
        for folder in _roots(name, pictures, split if splits else None):
            with suppress(PackError):
                if instances:
                    roles = _instance_roles(part, root, folder, label, pictures)
                else:
                    roles = _roles(part, root / folder)
                if roles.image:
                    return folder, roles
        return None

    if not (rows.places and (trained := placed("train"))):
        return None
    validated = placed("val") if splits and "val" in splits.values else None
    return _Table(name, *trained, instances, splits, (validated or trained)[0], kinds)


def _without_instances(
    rows: TableRows, path: Path, instances: PlainKeys
) -> tuple[TableRows, str | None, set[str]]:
    """The columns that may name the picture, that of classes that a build finds, and its cells."""
    keys = msgspec.convert(instances | {"table": path.name}, Table)
    try:
        found = instance_rows(rows, keys, path)
    except RecipeError:  # several could be the class, so the build is to ask
        return rows, None, set()
    names = [name for name in found.rows.columns if name not in found.used]
    label = next((key for key, name in found.inner.items() if name == found.label), found.label)
    cells = found.rows.columns[found.label].cells if found.label else []
    kinds = set(map(str, compress(cells, found.filled)))
    return found.rows.taking(range(len(found.rows.places)), names), label, kinds


def _instance_roles(
    rows: TableRows, root: Path, folder: str, label: str | None, pictures: list[str]
) -> Roles:
    """Such a table often lists far more pictures than were fetched."""
    start = posixpath.join(folder, "")
    within = [name.removeprefix(start) for name in pictures if name.startswith(start)]
    image = likely(rows, root / folder).image
    image = template_of(rows, within, image) or image
    if not image and (places := headed(list(rows.columns), "path")):
        name = list(rows.columns)[places[0]]
        stems = set(map(base_stem, within))
        named = {base_stem(str(cell)) for cell in rows.columns[name].cells}
        image = name if 2 * len(named & stems) > len(stems) else None
    return Roles(image, label, None, [name for name in rows.columns if name != image])


def _roles(rows: TableRows, root: Path) -> Roles:
    """The label is the one that a build finds, or else several columns of 0 and 1."""
    roles = likely(rows, root)
    if not roles.image:
        return roles
    aside = SourceContext.without_recipe()
    try:
        found = label_columns(rows, RowKeys()) or by_heading(rows, roles.image, RowKeys(), aside)
    except RecipeError:  # several could be, so the build is to ask
        return roles._replace(label=(), separator=None)
    if found == [roles.label] or (not found and isinstance(roles.label, tuple)):
        return roles
    others = [name for name in rows.columns if name not in (roles.image, *found)]
    return Roles(roles.image, found[0] if found else None, None, others)


def _columns(roles: Roles) -> PlainKeys:
    label = list(roles.label) if isinstance(roles.label, tuple) else roles.label
    keys = {"image": roles.image, "label": label, "separator": roles.separator}
    return {key: value for key, value in keys.items() if value or (key, value) == ("label", None)}


def _roots(table: str, pictures: list[str], split: str | None) -> list[str]:
    """Where a table's pictures may lie: in its own split's folder, beside it, or anywhere."""
    split = split or split_of(table) or "train"
    in_split = [name for name in pictures if split_of(name) == split]
    home = posixpath.dirname(table)
    places = [common_folder(some) for some in (in_split, pictures) if some]
    beside = any(posixpath.dirname(name) == home for name in pictures)
    return list(dict.fromkeys([*[home] * beside, *places, home, ""]))


def _numbered(name: str, names: Collection[str]) -> str:
    """A pattern for a file and its numbered fellows, such as train-*.tar. Else its own name."""
    shape = _shape(name)
    fellows = sum(_shape(other) == shape for other in names if other[-3:] == name[-3:])
    numbered = re.search(r"\d-of-\d|\d\.(tar(\.\w+)?|t[gbx]z2?|tzst)$", name)
    return shape if fellows > 1 or numbered else name


def _shape(name: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, re.sub(r"[0-9a-f]{16}|\d{2,}", "*", base))
