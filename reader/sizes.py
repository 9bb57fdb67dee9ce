"""Sizes as people write them."""

import re

from reader.errors import PackError

SIZE = r"^\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([kKmMgGtT]?)(i?)[bB]?\s*$"


def parse_size(size: int | str | None) -> int | None:
    """Bytes, from a number or from text such as 512MB or 2GiB."""
    if not isinstance(size, str):
        return None if size is None else int(size)
    if not (match := re.match(SIZE, size)):
        raise PackError(f"{size!r} is not a size; write one such as 512MB")
    power = " kmgt".index(match[2].lower() or " ")
    return max(1, int(float(match[1]) * (1024 if match[3] else 1000) ** power))
