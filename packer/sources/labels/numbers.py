"""Numbers as people and spreadsheets write them in a column."""

import re
from collections.abc import Collection
from decimal import Decimal

from packer import text
from reader.errors import PackError

_NUMBER = re.compile(r"[-+\u2212]?([0-9]{1,18}([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FORMATTED = re.compile(
    r"(tensor\(|[(\[])?[-+\u2212]?[$€£]?\s?[0-9][0-9.,;|'\u2019\s]*[%$€£)\]]?-?"
)
# #DIV/0!, #NAME? and #N/A in any language, LibreOffice's Err:502, and a column too narrow.
SPREADSHEET_ERROR = re.compile(r"#[^\sa-z]+[!?]|#N/?[ADV]|Err:[0-9]{3}|#{3,}")


def number(cell: str) -> Decimal | None:
    if not _NUMBER.fullmatch(cell):
        return None
    value = Decimal(cell.replace(",", ".").replace("\u2212", "-"))
    return value if abs(value) < 2**62 else None


def is_whole(value: Decimal) -> bool:
    return value == int(value)


def are_codes(cells: Collection[str]) -> bool:
    """Whether some only look like numbers: 2E1 where none has a fraction, or 01 beside 1."""
    bare = {cell for cell in cells if re.fullmatch("[0-9]+[eE][0-9]+", cell)}
    if bare and not any(re.search("[.,]|[eE][-+]", cell) for cell in cells):
        return True
    digits = {cell for cell in cells if cell.isdecimal()}
    return len({cell.lstrip("0") for cell in digits}) < len(digits)


def numbers_of(
    cells: Collection[str], where: str, decimal_comma: bool
) -> dict[str, Decimal] | None:
    """Each distinct cell's number, or None if they are names. Anything between is an error.

    Without `decimal_comma`, "2,5" may be two labels.
    """
    values = {cell: value for cell in cells if (value := number(cell)) is not None}
    odd = sorted(set(cells) - values.keys())
    advice = "write plain numbers, or list the names as classes in the recipe"
    if odd and all(_FORMATTED.fullmatch(cell) for cell in odd):
        if all(cell.isdecimal() for cell in odd):
            return None  # codes too long for a label
        raise PackError(f"{where}: {odd[0]!r} is a formatted number, or several labels; {advice}")
    if odd and len(values) > len(odd):
        raise PackError(f"{where}: most labels are numbers, but not {text.some(odd)}; {advice}")
    if odd:
        return None
    if doubt := _ambiguity(values, decimal_comma):
        raise PackError(f"{where}: {doubt}; {advice}")
    return values


def _ambiguity(values: dict[str, Decimal], decimal_comma: bool) -> str | None:
    commas, points = ([cell for cell in sorted(values) if mark in cell] for mark in ",.")
    if commas and points:
        return f"{commas[0]!r} has a comma and {points[0]!r} a point"
    marked = commas or points
    if marked and all(_GROUPED.fullmatch(cell) for cell in marked):
        # A program that fills 1.5 up to 1.500 does not write a bare 500.
        padded = len(marked) < len(values) and any(cell.endswith("0") for cell in marked)
        if commas or padded:
            return f"{marked[0]!r} may be {values[marked[0]]} or {values[marked[0]] * 1000:.0f}"
    spelt: dict[Decimal, str] = {}
    for cell in marked:
        if not is_whole(values[cell]) and spelt.setdefault(values[cell], cell) != cell:
            return f"{spelt[values[cell]]!r} and {cell!r} are one number, and may be two names"
    fractions = [cell for cell in commas if not is_whole(values[cell])]
    if fractions and not decimal_comma:
        return f"{fractions[0]!r} may be a fraction or two labels"
    return None
