"""The `table` source: CSV, JSON lines or parquet files, with a row for each sample or instance."""

from collections.abc import Collection
from pathlib import Path

from packer import text
from packer.errors import RecipeError
from packer.files.locators import locate
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.paths.file_sets import files_named
from packer.sources.source import Source
from packer.sources.tables import (
    class_tables,
    instance_columns,
    instance_rows,
    instance_samples,
    templates,
)
from packer.sources.tables.csv_rows import read_csv
from packer.sources.tables.json_rows import read_json_lines
from packer.sources.tables.parquet_rows import read_parquet
from packer.sources.tables.row_samples import TableSplit, samples_of
from packer.sources.tables.rows import TableRows, joined
from packer.sources.tables.selection import chosen_rows
from reader.errors import PackError

_UNREAD = (".xlsx", ".xls", ".ods", ".arrow", ".feather", ".pkl", ".gz", ".bz2", ".xz", ".zst")


def read(source: Table, context: SourceContext) -> Source:
    files = files_named(source.table, ("source", "table"), context)
    root = source.root and context.folder(source.root, "root")
    headings = [source.image] if source.image else [*source.label_columns]
    headings += text.as_list(source.boxes or None) + text.as_list(source.rle or None)
    parts = [read_rows(path, name, headings) for name, path in files.items()]
    roots: list[Path] = []
    for path, part in zip(files.values(), parts, strict=True):
        roots += [root or path.parent] * len(part.places)
    split = TableSplit(
        next(iter(files.values())), lambda path, _: read_rows(path, path.name, headings)
    )
    rows = joined(parts)
    if not rows.places:
        raise PackError(f"{rows.name} has no rows")
    templates.add_paths(rows, source.image or "")
    instances = instance_rows.has_instances(rows, source)
    source, codes = class_tables.with_names(source, instances, context)
    if instances:
        return instance_samples.samples_of(rows, roots, split, source, codes, context)
    if codes:
        problem = "only a table of instances takes {code: name}; write {label: name} or a list"
        raise RecipeError(problem, ["source", "classes"])
    if source.where:
        chosen = chosen_rows(rows, source, rows.problems)
        roots = [roots[row] for row in chosen]
        result = samples_of(rows.taking(chosen), roots, split, source, context, rows)
    else:
        result = samples_of(rows, roots, split, source, context)
    instance_columns.check_unread(rows, source, result, context)
    return result


def read_rows(path: Path, name: str, headings: Collection[str]) -> TableRows:
    extension = path.suffix.lower()
    if extension in _UNREAD:
        raise PackError(f"{path} is not read as a table; save it as CSV, JSON lines or parquet")
    if extension in (".parquet", ".parq", ".pq"):
        return read_parquet(locate(path), name, headings)
    if extension in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(locate(path), name)
    return read_csv(locate(path), name, headings)
