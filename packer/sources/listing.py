"""Lists the files under a folder, and finds files by the names that people write for them."""

import os
import posixpath
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from packer import text
from packer.errors import Unreadable
from packer.sources.locators import Locator, locate
from reader.errors import PackError
from reader.format.manifest import MANIFEST

_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin"}


def natural(name: str) -> tuple[list[list[str | int]], str]:
    """A sort key under which 2 comes before 10, folder by folder."""
    parts = [re.split("([0-9]+)", part) for part in composed(name).split("/")]
    return [[int(p) if i % 2 else p for i, p in enumerate(part)] for part in parts], name


def composed(name: str) -> str:
    """macOS writes an accent as two characters, other systems as one."""
    return unicodedata.normalize("NFC", name)


def recorded(name: str) -> str:
    """A relative path as a pack holds it."""
    return composed(text.storable(name))


def stem_of(name: str) -> str:
    """Without its extension. The last part of 1.2.840.55 is none."""
    return re.sub(r"(?i)\.nii\.gz$|\.[a-z][a-z0-9]{1,4}$", "", name)


def walk(root: Path) -> list[str]:
    """Relative paths in natural order, through links, without hidden files, litter or packs."""
    return sorted(_walk(os.fspath(root), "", frozenset()), key=natural)


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if any(seen == real or seen.startswith(os.path.join(real, "")) for seen in above):
        return  # a link back up the tree
    try:
        with os.scandir(folder) as scan:
            entries = list(scan)
    except OSError as error:
        raise PackError(f"cannot list {folder}: {error.strerror}") from None
    names = {entry.name for entry in entries}
    if prefix and (".packer" in names or names >= {MANIFEST, "shards"}):
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _LITTER:
            continue
        if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
        else:
            yield prefix + entry.name


class Found(NamedTuple):
    file: Locator
    name: str  # as the pack records it
    exact: bool  # whether it lay at the written path


class Finder:
    """Finds a written name in some folders: by its path, else by how much of its end matches."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [os.fspath(folder) for folder in dict.fromkeys(folders)]
        self._names_in = cache(lambda folder: set(os.listdir(folder)))

    @cached_property
    def _by_base_name(self) -> dict[str, list[tuple[str, str]]]:
        index = defaultdict(list)
        for folder in self._folders:
            for name in walk(Path(folder)):
                index[_parts(name)[0]].append((folder, name))
        return index

    def _lies_at(self, folder: str, name: str) -> bool:
        """Windows and macOS open a file by any letter case, but its own name must be recorded."""
        parts = name.split("/")
        return os.path.isfile(f"{folder}/{name}") and (
            sys.platform == "linux"
            or all(p in self._names_in("/".join([folder, *parts[:i]])) for i, p in enumerate(parts))
        )

    def find(self, written: str) -> Found:
        """Raises `Unreadable` unless exactly one file fits."""
        name = posixpath.normpath(written.strip().replace("\\", "/"))
        inside = not re.match(r"/|\.\./|[A-Za-z]:", name)
        found = [(f, name) for f in self._folders if inside and self._lies_at(f, name)]
        if not found:
            wanted = _parts(name)
            candidates = self._by_base_name.get(wanted[0], [])
            scores = [_shared(wanted, _parts(f"{f}/{relative}")) for f, relative in candidates]
            found = [c for c, score in zip(candidates, scores, strict=True) if score == max(scores)]
        paths = [os.path.join(*place) for place in found]
        if not found:
            raise Unreadable(f"there is no such file in {text.some(self._labels)}")
        if len(found) > 1 and len(set(map(os.path.realpath, paths))) > 1:
            shown = [f"{os.path.basename(folder)}/{relative}" for folder, relative in found]
            raise Unreadable(f"several files have this name ({text.some(shown, 3)})")
        folder, relative = found[0]
        return Found(locate(folder, relative), recorded(relative), _parts(relative) == _parts(name))

    @property
    def _labels(self) -> list[str]:
        return [f"the folder {os.path.basename(folder)}" for folder in self._folders]


def _parts(name: str) -> list[str]:
    return composed(name).casefold().replace("\\", "/").split("/")[::-1]


def _shared(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))
