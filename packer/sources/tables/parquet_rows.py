"""A parquet file's rows. Cells of bytes stay in the file, and are given as locators."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from packer.files.locators import Locator
from packer.files.parquet_cells import ParquetCell, ParquetColumn, byte_batches, opened
from packer.sources.tables.box_columns import BOX_HEADING
from packer.sources.tables.objects import box_keys
from packer.sources.tables.rows import Embedded, TableColumn, TableRows, Unread
from reader.errors import PackError

_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def read_parquet(file: Locator, name: str, wanted: Collection[str] = ()) -> TableRows:
    """Nested columns are read only if they are `wanted`, or look like boxes."""
    try:
        with opened(file) as parquet:
            columns = _columns(parquet, file, name, wanted)
            places = [f"{name}, row {row}" for row in range(parquet.metadata.num_rows)]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise PackError(
            f"{file.location} cannot be read as parquet ({error}); if it is cut short or a Git LFS "
            "pointer, fetch it again"
        ) from None
    return TableRows(name, places, columns)


def _columns(
    parquet: pq.ParquetFile, file: Locator, shown: str, wanted: Collection[str]
) -> dict[str, TableColumn]:
    schema, count = parquet.schema_arrow, parquet.metadata.num_rows
    if len(set(schema.names)) < len(schema.names):
        raise PackError(f"{file.location} has two columns of one name; rename one")
    plain = [field.name for field in schema if _is_plain(field.type)]
    structs = [field.name for field in schema if _is_file_struct(field.type)]
    nested = [
        field.name
        for field in schema
        if pa.types.is_nested(field.type)
        and field.name not in plain + structs
        and (field.name.casefold() in map(str.casefold, wanted) or _is_boxes(field))
    ]
    small = _read(parquet, plain + nested + [f"{name}.path" for name in structs])
    features, columns = _features(schema), {}
    for name, kind in zip(schema.names, schema.types, strict=True):
        if name in plain:
            single = getattr(kind, "value_type", kind) in (pa.float32(), pa.float16())
            names = _class_names(features.get(name))
            columns[name] = TableColumn(small[name], float32=single, class_names=names)
        elif name in nested:
            columns[name] = TableColumn(small[name], inner_names=_inner_names(features.get(name)))
        elif name in structs or kind in _BYTES:
            leaf = f"{name}.bytes" if name in structs else name
            stored = ParquetColumn(file, file.signature(), leaf, count)
            paths = [cell and cell["path"] for cell in small.get(name, [None] * count)]
            filled = _filled(parquet, leaf)
            cells = [
                Embedded(ParquetCell(stored, row), path or f"{shown}#{row}") if has_bytes else path
                for row, (has_bytes, path) in enumerate(zip(filled, paths, strict=True))
            ]
            feature = features.get(name)
            declared = isinstance(feature, dict) and feature.get("_type") == "Image"
            columns[name] = TableColumn(cells, pictures=declared)
        else:
            columns[name] = TableColumn([Unread(str(kind)[:80])] * count)
    return columns


def _read(parquet: pq.ParquetFile, names: list[str]) -> dict[str, list[Any]]:
    """Group by group, so that a file in an archive is read forwards."""
    cells: dict[str, list[Any]] = defaultdict(list)
    for group in range(parquet.num_row_groups):
        table = parquet.read_row_group(group, names, use_threads=False)
        for name, array in zip(table.column_names, table.columns, strict=True):
            values = array.cast(pa.string()) if pa.types.is_temporal(array.type) else array
            cells[name].extend(values.to_pylist())
    return cells


def _is_plain(kind: pa.DataType) -> bool:
    """Whether it is a number, a boolean, text, a date, or a list of one of the first three."""
    inner = getattr(kind, "value_type", None)
    if inner is not None:
        return _is_plain(inner) and not (pa.types.is_temporal(inner) or pa.types.is_nested(inner))
    is_bytes = kind in _BYTES or pa.types.is_fixed_size_binary(kind)
    other = isinstance(kind, pa.BaseExtensionType) or pa.types.is_duration(kind)
    return not (is_bytes or other or pa.types.is_nested(kind))


def _is_boxes(field: pa.Field) -> bool:
    kind = getattr(field.type, "value_type", field.type)
    if pa.types.is_struct(kind):
        return bool(box_keys(part.name for part in kind))
    return bool(BOX_HEADING.fullmatch(field.name))


def _is_file_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def _filled(parquet: pq.ParquetFile, leaf: str) -> list[bool]:
    """Which rows have bytes. A group is read only if its statistics do not tell."""
    place = [column.path for column in parquet.schema].index(leaf)
    filled: list[bool] = []
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        known = group.column(place).statistics
        if known and known.has_null_count and known.null_count in (0, group.num_rows):
            filled += [not known.null_count] * group.num_rows
        else:
            for cells in byte_batches(parquet, leaf, number):
                filled += cells.is_valid().to_pylist()
    return filled


def _features(schema: pa.Schema) -> dict[str, object]:
    """How Hugging Face's `datasets` describes each column."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return described.get("info", {}).get("features") or {}


def _inner_names(feature: object) -> dict[str, tuple[str, ...]]:
    """The class names under each key of an object, or of a list of objects."""
    if isinstance(feature, list) and feature:
        return _inner_names(feature[0])
    if not isinstance(feature, dict):
        return {}
    if "_type" in feature:
        return _inner_names(feature.get("feature"))
    return {key: names for key, part in feature.items() if (names := _class_names(part))}


def _class_names(feature: object) -> tuple[str, ...]:
    """Of a ClassLabel, or of a list of them in any of the ways in which that is written."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return ()
    if feature.get("_type") == "ClassLabel":
        return tuple(map(str, feature.get("names") or range(feature.get("num_classes") or 0)))
    return _class_names(feature.get("feature"))
