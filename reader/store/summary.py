"""What a pack or a dataset prints, in a terminal and in a notebook."""

import html
from collections.abc import Mapping

from reader.format.manifest import Field


def field_lines(fields: Mapping[str, Field]) -> list[str]:
    rows = []
    for name, field in fields.items():
        shape = "x".join("*" if side is None else str(side) for side in field.shape)
        how: list[str] = [field.storage] if field.has_pixels else []
        how += [f"{field.normalize.method} normalization"] if field.normalize else []
        rows.append((repr(name)[1:-1], field.kind, field.dtype, shape, ", ".join(how)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


class Summarized:
    """Shows its `repr` in a notebook too, as text."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
