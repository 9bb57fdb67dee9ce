"""Lists the files under a folder, in the order and the spelling that a pack records."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from packer import text
from packer.files.tree import entries_in, names_in, real_path
from reader.errors import PackError
from reader.format.manifest import MANIFEST

_UNDECODED = re.compile("[\udc80-\udcff]+")
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin"}


def natural(name: str) -> tuple[list[list[str | int]], str]:
    """A sort key under which 2 comes before 10, folder by folder."""
    parts = [re.split("([0-9]+)", part) for part in composed(name).split("/")]
    return [[int(p) if i % 2 else p for i, p in enumerate(part)] for part in parts], name


def composed(name: str) -> str:
    """macOS writes an accent as two characters, other systems as one.

    In an ASCII locale, Python leaves a file name's UTF-8 bytes undecoded.
    """
    escaped = "surrogateescape"
    name = _UNDECODED.sub(lambda run: run[0].encode(errors=escaped).decode(errors=escaped), name)
    return unicodedata.normalize("NFC", name)


def recorded(name: str) -> str:
    """A relative path as a pack holds it."""
    return text.storable(composed(name))


def stem_of(name: str) -> str:
    """Without its extension. The last part of 1.2.840.55 is none."""
    return re.sub(r"(?i)\.nii\.gz$|\.tar\.(gz|bz2|xz|zst)$|\.[a-z][a-z0-9]{1,4}$", "", name)


def walk(root: Path) -> list[str]:
    """Relative paths in natural order, through links, without hidden files, litter or packs.

    `root` may be an archive, or lie in one. An archive under it is listed as a file.
    """
    return sorted(files_under(root), key=natural)


def files_under(root: Path) -> Iterator[str]:
    """As `walk`, in any order."""
    return _walk(os.fspath(root), "", frozenset())


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    real = real_path(folder)
    if any(seen == real or seen.startswith(os.path.join(real, "")) for seen in above):
        return  # a link back up the tree
    try:
        entries = entries_in(folder)
    except OSError as error:
        raise PackError(f"cannot list {folder}: {error.strerror}") from None
    if prefix and (".packer" in entries or entries.keys() >= {MANIFEST, "shards"}):
        return
    for name, is_folder in entries.items():
        if _is_litter(name):
            continue
        if is_folder:
            yield from _walk(os.path.join(folder, name), f"{prefix}{name}/", above | {real})
        else:
            yield prefix + name


def empty_folders(root: Path) -> list[str]:
    """The folders right under `root` that hold nothing. A pack that is being built is none."""
    folders = (name for name, is_folder in entries_in(root).items() if is_folder)
    contents = {name: names_in(root / name) for name in folders if not _is_litter(name)}
    empty = (name for name, inside in contents.items() if all(map(_is_litter, inside)))
    return sorted(name for name in empty if ".packer" not in contents[name])


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER
