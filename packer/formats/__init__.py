"""Picture files, known by their content. Each format is a module with `probe` and `decode`."""

import importlib
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats.base import Format, Header, Request
from reader.errors import PackError

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "common": rb"\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0",
}


class NotAPicture(Unreadable):
    pass


def identify(data: bytes) -> str:
    for name, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    if data.startswith(b"version https://git-lfs"):
        raise NotAPicture("it is a Git LFS pointer; run git lfs pull")
    raise NotAPicture("it is not a picture in a known format" if data else "it is empty")


def _module(name: str) -> Format:
    return cast(Format, importlib.import_module(f"packer.formats.{name}"))


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Decoders raise all kinds of exception for a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (PackError, MemoryError):
        raise
    except Exception as error:
        reason = re.sub(r" at 0x[0-9a-f]+", "", str(error)) or type(error).__name__
        raise Unreadable(f"it is truncated or damaged ({reason})") from None


def probe(data: bytes) -> Header:
    module = _module(identify(data))
    with blaming_the_file():
        return module.probe(data)


def decode(data: bytes, request: Request, note: Note) -> Sequence[np.ndarray]:
    module = _module(identify(data))
    with blaming_the_file():
        return module.decode(data, request, note)
