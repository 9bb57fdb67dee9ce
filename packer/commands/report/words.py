"""Text for the report's page. Whatever is cut short says so."""

import re
import unicodedata
from collections.abc import Mapping
from html import escape

from packer import text


def safe(words: object, most: int = 300) -> str:
    """As HTML. A long text loses its middle, since names and paths often differ only at the end."""
    line = text.printable(str(words))
    if len(line) > most + 40:
        gap = f" [{len(line) - most:,} characters left out] "
        line = line[: most // 2] + gap + line[-(most // 2) :]
    return escape(line)


def percent(part: float, whole: float) -> str:
    share = 100 * part / (whole or 1)
    if 0 < share < 0.001 or 99.9 < share < 100:
        return "under 0.001%" if share < 1 else "over 99.9%"
    return f"{share:.3g}%"


def distinct(classes: Mapping[int, str]) -> dict[int, str]:
    """A name that several classes share is followed by the label."""
    first, shared = dict[str, int](), set[str]()
    for label, name in classes.items():
        if first.setdefault(name, label) != label:
            shared.add(name)
    return {n: f"{name} (label {n})" if name in shared else name for n, name in classes.items()}


def alphabetical(name: str) -> list[str | int]:
    """A sort key that passes over case and accents, and puts 2 before 10."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    parts = re.split("([0-9]{1,18})", plain.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]
