"""Recognises WebDataset shards, and tables that hold or name pictures."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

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
from packer.commands.init.splits import matcher, train_first, training
from packer.errors import RecipeError
from packer.files.archives import TAR_EXTENSIONS
from packer.files.tree import members_in_order
from packer.recipe.key_types import PlainKeys
from packer.recipe.table_keys import RowKeys
from packer.sources.context import SourceContext
from packer.sources.paths.splits import split_of
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.table import read_rows
from packer.sources.tables.column_roles import Roles, label_columns, likely
from packer.sources.tables.label_column import by_heading
from reader.errors import PackError

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_BOX = re.compile(r"(?i)[xy]_?m(in|ax)|bbox(es)?|boxes")
_SPLIT_COLUMNS = ("split", "set", "subset", "usage", "is_valid", "partition")
_TRIED = 12  # tables


def webdataset(root: Path, names: list[str]) -> Guess | None:
    """Most members of a shard lie beside another of their name, or there are numbered shards."""
    if not (shards := train_first(with_extension(names, *TAR_EXTENSIONS))):
        return None
    members = [name for name, _ in members_in_order(root / shards[0])]
    keys = Counter(re.sub(r"\.[^/]*$", "", name) for name in members)
    pattern = _numbered(shards[0], names)
    several = sum(map(bool, map(matcher(pattern), shards))) > 1
    grouped = 2 * sum(count > 1 for count in keys.values()) > len(keys)
    flat = len(set(map(posixpath.dirname, members))) == 1
    if any(map(looks_like_picture, members)) and (grouped or (flat and several)):
        return Guess("WebDataset shards", {"type": "webdataset", "shards": root / pattern})
    return None


def table(root: Path, names: list[str]) -> Guess | None:
    tables, pictures = train_first(with_extension(names, *_TABLES)), pictures_among(names)
    found = []
    firsts: dict[str, str] = {}  # one of each run of numbered files
    for name in tables:
        firsts.setdefault(_shape(name), name)
    for name in list(firsts.values())[:_TRIED]:
        for folder in _roots(name, pictures):
            with suppress(PackError):
                if (roles := _roles(root / name, root / folder)).image:
                    found.append((name, folder, roles))
                    break
    found.sort(key=lambda one: (not one[2].label, "submission" in one[0], tables.index(one[0])))
    if not found:
        return None
    name, folder, roles = found[0]
    if split_of(name) in ("val", "test") or "submission" in name:  # it is no stand-in
        check_encoding(root, [n for n in tables[:_TRIED] if split_of(n) == "train"])
    if boxes := [column for column in roles.others if _BOX.fullmatch(column)]:
        raise PackError(
            f"{name} has boxes ({text.some(boxes)}), which a table cannot give; convert it to "
            "COCO. A recipe with type: table would pack them as plain numbers"
        )
    source: PlainKeys = {"type": "table", "table": root / _numbered(name, names)}
    source |= {"root": root / folder} if folder != posixpath.dirname(name) else {}
    guess = Guess(f"a table, {name}", source | _columns(roles))
    classes = pictures and folders.labelling(training(pictures))[1]
    guess.doubtful = bool(classes and not roles.label and base_stem(name) != "metadata")
    if roles.others:
        advice = "" if roles.label else "; name one as label, if it is that"
        guess.notes.append(f"further columns: {text.some(roles.others)}{advice}")
    for column in (column for column in roles.others if column.lower() in _SPLIT_COLUMNS):
        guess.notes.append(f"ALL rows are packed; choose by {column} with Dataset.select")
    if others := [other for other, _, _ in found[1:] if split_of(other) != "val"]:
        guess.notes.append(f"other tables: {text.some(others, 6)}")
    return guess


def _roles(table: Path, root: Path) -> Roles:
    """The label is the one that a build finds, or else several columns of 0 and 1."""
    rows = read_rows(table, table.name, ())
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


def _roots(table: str, pictures: list[str]) -> list[str]:
    """Where a table's pictures may lie: in its own split's folder, beside it, or anywhere."""
    in_split = [name for name in pictures if split_of(name) == (split_of(table) or "train")]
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
