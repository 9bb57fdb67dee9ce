"""The `webdataset` source: tar files in which neighbouring members of one name are a sample."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import UNSET, structs

from packer import text
from packer.errors import DamagedArchive, Unreadable
from packer.files.locators import list_ahead, read_bytes
from packer.files.tree import members_in_order
from packer.recipe.table_keys import WebDataset
from packer.sources.context import SourceContext
from packer.sources.paths.file_sets import files_named
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.source import Source
from packer.sources.tables.json_rows import parse_json
from packer.sources.tables.row_samples import TableSplit, samples_of
from packer.sources.tables.rows import Cell, Embedded, TableRows, columns_of
from packer.sources.tables.shard_keys import Sample, ShardMember, samples_among
from reader.errors import PackError

_ABOUT_THE_SHARD = re.compile(r"__[^/]*__($|/)")
_TEXTS = ("txt", "text", "transcript")
_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_JSON = ("json", "jsn")


def read(source: WebDataset, context: SourceContext) -> Source:
    shards = files_named(source.shards, ("source", "shards"), context)
    list_ahead(shards.values())
    members: list[ShardMember] = []
    for name, path in shards.items():
        try:
            members += _members(name, path)
        except DamagedArchive as error:
            context.reject(name, f"it {error.reason}")
    if not members or context.recipe.on_error == "stop":  # before any picture is scanned
        context.report_rejected(usable=bool(members))
    if not members:
        raise PackError("the shards hold no samples; a member is named KEY.EXTENSION, as in 7.jpg")
    samples = samples_among(members, source)
    column_of = _columns(samples, source)
    keys = _by_columns(source, column_of)
    rows = _rows(samples, column_of)
    _refuse_incomplete(rows, samples, column_of, keys)
    split = TableSplit(next(iter(shards.values())), partial(_label_rows, source))
    return samples_of(rows, [context.origin.folder] * len(samples), split, keys, context)


def _members(shard: str, path: Path) -> Iterator[ShardMember]:
    for name, file in members_in_order(path):
        stem, dot, extension = name.rpartition("/")[2].partition(".")
        if stem and dot and not _ABOUT_THE_SHARD.match(name):
            yield ShardMember(shard, name[: -len(extension) - 1], Embedded(file, name))


def _rows(samples: list[Sample], column_of: dict[str, str]) -> TableRows:
    places = [f"{first.shard}: sample {first.key}" for first, *_ in samples]
    rows, records = TableRows("the data set", places, {}), []
    for row, members in enumerate(samples):
        try:
            records.append(_record(members, column_of))
        except PackError as error:
            records.append({})
            rows.problems[row] = str(error)
    rows.columns = columns_of(records)
    return rows


def _label_rows(source: WebDataset, shard: Path, label: str) -> TableRows:
    """Of another split's shard, only the members that can hold the label are read."""
    samples = samples_among(list(_members(shard.name, shard)), source)
    column_of = _columns(samples, source)
    wanted = (label,) if label in column_of else _JSON
    parts = ([one for one in sample if one.extension.endswith(wanted)] for sample in samples)
    return _rows(list(filter(None, parts)), column_of)


def _columns(samples: list[Sample], source: WebDataset) -> dict[str, str]:
    """Each extension's column: seg for seg.png, and image for jpg and png unless they meet."""
    combinations = dict.fromkeys(
        tuple(member.extension for member in members) for members in samples
    )
    column_of = {extension: extension for extensions in combinations for extension in extensions}
    pictures = [extension for extension in column_of if looks_like_picture(f".{extension}")]
    if len(pictures) > 1 and "npy" in pictures and source.image != "npy":
        pictures.remove("npy")  # as features, it is no form of the picture
    short = {e: re.sub(r"\.?(nii\.gz|[^.]+)$", "", e, count=1) or "image" for e in pictures}
    for extension, name in short.items():
        alike = {other for other in short if short[other] == name}
        if name not in column_of and all(len(alike.intersection(e)) < 2 for e in combinations):
            column_of[extension] = name
    return column_of


def _by_columns(source: WebDataset, column_of: dict[str, str]) -> WebDataset:
    """A recipe may name a column by its extension. The label is cls, and the picture jpg."""
    image = column_of.get(source.image.lower(), source.image) if source.image else UNSET
    image = image or next((name for name in ("image", "jpg") if name in column_of.values()), UNSET)
    label = "cls" if source.label is UNSET and "cls" in column_of else source.label
    columns = source.columns and tuple(column_of.get(name, name) for name in source.columns)
    return structs.replace(source, image=image, label=label, columns=columns)


def _record(members: Sample, column_of: dict[str, str]) -> dict[str, Cell]:
    record: dict[str, Cell] = {"key": members[0].key}
    if len({member.extension for member in members}) < len(members):
        raise Unreadable("two of its members have one name; write the shard again")
    for member in members:
        extension, cell = member.extension, member.cell
        try:
            value = _value(cell, extension.rpartition(".")[2])
        except Unreadable as error:
            raise Unreadable(f"{cell.name}: {error}") from None
        if not isinstance(value, dict):
            record[column_of[extension]] = value
            continue
        for name, inner in value.items():
            taken = name in column_of.values() or name in ("key", "image")
            if not (name == "key" and inner == record["key"]):
                record[f"{extension}.{name}" if taken or "." in extension else name] = inner
    return record


def _value(cell: Embedded, kind: str) -> Cell:
    """Pickles are never loaded."""
    if kind not in (*_TEXTS, *_NUMBERS, *_JSON):
        return cell
    content = text.decode(read_bytes(cell.file), cell.name)
    if kind in _JSON:
        return parse_json(content)
    whole = kind in _NUMBERS and re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", content)
    return int(content) if whole else content


def _refuse_incomplete(
    rows: TableRows, samples: list[Sample], column_of: dict[str, str], source: WebDataset
) -> None:
    """A JSON member's keys may have gaps, but each member that is used must be there."""
    needed = set(column_of.values())
    if source.columns is not UNSET:
        needed &= {*source.columns, *source.label_columns}
    for row, members in enumerate(samples):
        if lacking := needed - {column_of[member.extension] for member in members}:
            rows.problems.setdefault(
                row,
                f"it has no member for {text.some(sorted(lacking))}; a sample's members must be "
                "neighbours (tar --sort=name), and columns lists those to keep",
            )
