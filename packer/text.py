"""Users' text: read from their files, and made safe for messages."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence

from reader.errors import PackError

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes, where: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PackError(f"{where}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def printable(text: str) -> str:
    """With escapes in place of what a terminal would act on, line breaks and tabs apart."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def storable(name: str) -> str:
    """A file name as valid Unicode, even if its bytes on disk are not."""
    return name.encode(errors="backslashreplace").decode()


def suggestion(word: object, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(word).lower(), list(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def some(items: Sequence[object], most: int = 10, between: str = ", ") -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return between.join([*map(str, items[:most]), *more])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def as_list(written: str | Iterable[str] | None) -> list[str]:
    """The value of a key that takes one name or several."""
    return [written] if isinstance(written, str) else list(written or ())


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.2f} TB"
