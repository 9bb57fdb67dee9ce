"""A table's `classes` where it has two columns: names and labels, or codes and names."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from packer.files.locators import locate, read_text
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.instances.annotation import key_of
from packer.sources.tables import delimited
from packer.sources.tables.box_columns import plain

_HEADINGS = {"id", "classid", "labelid", "name", "classname", "displayname", "description"}


def class_table(path: Path) -> dict[int | str, str] | None:
    """Each name under its label or its code. None unless it is a CSV file of two columns."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return None
    content = read_text(locate(path))
    delimiter, _ = delimited.sniff(content, (), str(path))
    lines = [cells for _, cells in delimited.lines_of(content, delimiter, str(path))]
    if not lines or any(len(cells) != 2 for cells in lines):
        return None
    pairs = lines[plain(lines[0][1]) in _HEADINGS :]
    if all(isinstance(key_of(second), int) for _, second in pairs):  # as for keras-retinanet
        pairs = [cells[::-1] for cells in pairs]
    table: dict[int | str, str] = dict(map(tuple, pairs))  # type: ignore[arg-type]
    return table if len(table) == len(pairs) else None


def with_names(
    keys: Table, instances: bool, context: SourceContext
) -> tuple[Table, dict[str, str]]:
    """The keys with `classes` in a form that every source takes, and each code's name."""
    given = keys.classes
    if instances and isinstance(given, str):
        given = class_table(context.file(given, "classes")) or given
    if not isinstance(given, dict):
        return keys, {}
    labels = {label: name for key, name in given.items() if isinstance(label := key_of(key), int)}
    if len(labels) < len(given):
        codes = _distinct(given)
        return replace(keys, classes=tuple(codes.values())), codes
    if given is not keys.classes and sorted(labels) == list(range(len(labels))):
        return replace(keys, classes=tuple(labels[label] for label in sorted(labels))), {}
    return replace(keys, classes=labels), {}


def _distinct(names: Mapping[int | str, str]) -> dict[str, str]:
    """Open Images has a few names twice, for different things."""
    times = Counter(names.values())
    return {str(code): f"{n} ({code})" if times[n] > 1 else n for code, n in names.items()}
