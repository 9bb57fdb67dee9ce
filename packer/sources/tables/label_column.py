"""Which column is a table's label when the recipe does not say."""

import re
from collections.abc import Collection
from contextlib import suppress

from packer import text
from packer.errors import RecipeError
from packer.recipe.table_keys import RowKeys
from packer.sources.context import SourceContext
from packer.sources.labels.naming import NO_VALUE
from packer.sources.labels.numbers import are_codes, number, numbers_of
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.tables.column_fields import is_gap
from packer.sources.tables.column_roles import NO_LABELS, holds_pictures, mostly
from packer.sources.tables.delimited import label_places
from packer.sources.tables.rows import TableColumn, TableRows
from reader.errors import PackError

_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}\b")
_OTHER_HEADINGS = {
    "text", "txt", "caption", "captions", "prompt", "sentence", "description", "transcript",
    "transcription", "title", "comment", "note", "notes", "url", "id", "key", "date", "x",
    "column_1",
}  # fmt: skip
_ID = "(u?id|no|nr|num|number|idx|index)"
# What tells where a picture is from. A person_id or a landmark_id is what many sets are to learn.
_ORIGIN = re.compile(
    "(patient|participant|study|series|slide|video|session|visit|exam|accession|scanner|hospital"
    f"|photographer|annotator|timestamp|uuid|hash|md5|checksum|mrn)(instance)?({_ID}|name)?"
    "|(subject|case|scan|lesion|sample|record|sequence|seq|clip|frame|group|site|center|centre"
    f"|camera|cam|user|source|batch|image|img|file|row){_ID}|uid|idx|index"
)
_ENOUGH = 20  # rows, to tell that names do not repeat


def by_heading(rows: TableRows, image: str, keys: RowKeys, context: SourceContext) -> list[str]:
    """As in a folder's table of labels. But this table need not have one: it may hold captions."""
    if context.like and "label" not in context.like.fields:
        return []
    names, taken = list(rows.columns), {image, *(keys.columns or ()), *context.recipe.fields}
    places = label_places(names, names.index(image))
    fitting = [names[at] for at in places if names[at] not in taken and _fits(rows, names[at])]
    if len(fitting) > 1:
        problem = f"{text.some([*map(repr, fitting)])} could each be the label"
        raise RecipeError(f"{problem}; name one, or write null for none", ["source", "label"])
    return fitting


def _fits(rows: TableRows, name: str) -> bool:
    column = rows.columns[name]
    items = [item for cell in column.cells for item in (cell if isinstance(cell, list) else [cell])]
    given = [item for item in items if item is not None and str(item).lower() not in NO_VALUE]
    if not given or not all(isinstance(item, str | int | float) for item in given):
        return False
    if holds_pictures(column) or mostly(looks_like_picture(str(item)) for item in given):
        return False
    if label_places([name]):
        return True
    if _ORIGIN.fullmatch(re.sub(r"[\W_]", "", name).casefold()):
        return False
    listed = any(isinstance(cell, list) for cell in column.cells)
    if listed or name.casefold() in NO_LABELS | _OTHER_HEADINGS:
        return False
    cells = {str(item) for item in given}
    if mostly(number(cell) is not None for cell in cells if not is_gap(cell)):
        return len(given) == len(items) and _are_plain_numbers(cells, column)
    if mostly(bool(_DATE.match(cell)) for cell in cells):
        return False
    unique = len(cells) > 0.9 * len(given)
    prose = mostly(len(cell.split()) > 3 for cell in cells)
    return 2 * len(given) > len(items) and not (unique and (prose or len(given) >= _ENOUGH))


def _are_plain_numbers(cells: Collection[str], column: TableColumn) -> bool:
    """Measurements with gaps, or in a doubtful notation, stay a column."""
    with suppress(PackError):
        return are_codes(cells) or bool(numbers_of(cells, "", column.decimal_comma))
    return False
