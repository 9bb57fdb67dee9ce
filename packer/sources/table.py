"""The `table` source: a sample for each row of CSV, JSON lines or parquet files."""

from collections.abc import Collection
from pathlib import Path

from packer.files.locators import locate
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.paths.file_sets import files_named
from packer.sources.source import Source
from packer.sources.tables.csv_rows import read_csv
from packer.sources.tables.json_rows import read_json_lines
from packer.sources.tables.parquet_rows import read_parquet
from packer.sources.tables.row_samples import TableSplit, samples_of
from packer.sources.tables.rows import TableRows, joined
from reader.errors import PackError

_UNREAD = (".xlsx", ".xls", ".ods", ".arrow", ".feather", ".pkl", ".gz", ".bz2", ".xz", ".zst")


def read(source: Table, context: SourceContext) -> Source:
    files = files_named(source.table, ("source", "table"), context)
    root = source.root and context.folder(source.root, "root")
    headings = [source.image] if source.image else source.label_columns
    parts = [read_rows(path, name, headings) for name, path in files.items()]
    roots: list[Path] = []
    for path, part in zip(files.values(), parts, strict=True):
        roots += [root or path.parent] * len(part.places)
    split = TableSplit(
        next(iter(files.values())), lambda path, _: read_rows(path, path.name, headings)
    )
    return samples_of(joined(parts), roots, split, source, context)


def read_rows(path: Path, name: str, headings: Collection[str]) -> TableRows:
    extension = path.suffix.lower()
    if extension in _UNREAD:
        raise PackError(f"{path} is not read as a table; save it as CSV, JSON lines or parquet")
    if extension in (".parquet", ".parq", ".pq"):
        return read_parquet(locate(path), name)
    if extension in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(locate(path), name)
    return read_csv(locate(path), name, headings)
