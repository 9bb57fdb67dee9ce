"""Finds files by the names that people write for them in tables and annotation files.

A written path may start elsewhere than the folder that is searched, so its end is compared, name
by name. Where both go on with different folders, they are taken for different files.
"""

import os
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from packer import text
from packer.errors import Unreadable
from packer.files import tree
from packer.files.locators import Locator, locate
from packer.sources.context import SourceContext
from packer.sources.paths.caches import cached_copies
from packer.sources.paths.listing import composed, recorded, stem_of, walk
from packer.sources.paths.splits import split_of
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.pictures.slices import looks_like_sample
from packer.sources.source import SourcePicture

# Such a folder says nothing about what a picture shows, and so contradicts no other.
_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages", "pictures", "photos", "data"}

K = TypeVar("K")
Parts = tuple[str, ...]  # a path's names from its end, in the form in which they are compared


class Found(NamedTuple):
    file: Locator
    relative: str  # its path in its folder

    @property
    def name(self) -> str:
        return recorded(self.relative)


class _Candidate(NamedTuple):
    folder: str
    relative: str
    parts: Parts  # of its whole path

    def __str__(self) -> str:
        return f"{os.path.basename(self.folder)}/{self.relative}"


class _Match(NamedTuple):
    file: _Candidate
    shared: int  # how many names it has in common with the written path


def find_files(
    folders: Sequence[Path], written: Iterable[str], context: SourceContext
) -> dict[str, Found | Unreadable]:
    """The file that each written name means, or why there is none."""
    index = _Index(folders, partial(looks_like_sample, context.recipe.source))
    wanted = {name: _parts(_normal(name)) for name in written}
    named = {place for parts in wanted.values() for place in enumerate(parts) if place[0]}
    results: dict[str, Found | Unreadable] = {}
    claims: dict[_Candidate, list[tuple[int, str]]] = defaultdict(list)
    for name, parts in wanted.items():
        try:
            match = index.match(_normal(name))
        except Unreadable as error:
            results[name] = error
            continue
        file = match.file
        if _contradicts(parts, match, named, index):
            results[name] = Unreadable(
                f"there is no such file; {file} has its name, but lies in another folder"
            )
        else:
            results[name] = Found(locate(file.folder, file.relative), file.relative)
            claims[file].append((match.shared, name))
    for file, names in claims.items():
        for name, rival in _outbid(names, wanted):
            results[name] = Unreadable(f"there is no such file; {file} may as well be {rival}")
        if any(wanted[name][1:] != _parts(file.relative)[1:] for _, name in names):
            context.findings.add("found_by_name", recorded(file.relative))
    return results


def single_pictures(
    files: Mapping[K, Found], field: str, if_volume: str, context: SourceContext,
    refuse: Callable[[K, str], None] | None = None,
) -> dict[K, SourcePicture]:  # fmt: skip
    """The files that hold one usable picture, upright. By default the others are rejected."""
    headers = context.headers([entry.file for entry in files.values()], field)
    refuse = refuse or (lambda key, reason: context.reject(files[key].name, reason))
    pictures = {}
    for (key, entry), header in zip(files.items(), headers, strict=True):
        if isinstance(header, ProbeFailure) or header.frames > 1:
            refuse(key, header.reason if isinstance(header, ProbeFailure) else if_volume)
        else:
            pictures[key] = SourcePicture(entry.file, entry.name, header, header.orientation)
    return pictures


def _contradicts(
    written: Parts, match: _Match, named: set[tuple[int, str]], index: "_Index"
) -> bool:
    """`named` holds the folders of all written paths, each with its distance from the end."""
    file, at = match
    if at in (len(written), len(file.parts)):
        return False
    if len({split_of(written[at]), split_of(file.parts[at])} - {None}) > 1:
        return True
    if at <= file.relative.count("/"):
        return file.parts[at] not in _CONTAINERS or (at, file.parts[at]) in named
    # The rest of the written path is that of another machine, unless it has a meaning here.
    inside = at == file.relative.count("/") + 1 and written[at] in index.names_in(file.folder)
    return inside or ((at, file.parts[at]) in named and file.parts[at] not in _CONTAINERS)


def _outbid(claims: list[tuple[int, str]], wanted: dict[str, Parts]) -> list[tuple[str, str]]:
    """Of the names that lead to one file, those that another one rules out, each with that one."""
    ranked = sorted(claims, key=lambda claim: (-claim[0], -len(wanted[claim[1]])))
    most, best = ranked[0]
    folders = wanted[best][1:]
    beaten = [
        (shared, name)
        for shared, name in ranked[1:]
        if wanted[name][1 : len(folders) + 1] != folders[: len(wanted[name]) - 1]
    ]
    tie = [(best, beaten[0][1])] if beaten and beaten[0][0] == most else []
    return tie + [(name, best) for _, name in beaten]


class _Index:
    """The files of some folders, by the ends of their paths. They are listed only if need be."""

    def __init__(self, folders: Sequence[Path], is_sample: Callable[[str], bool]) -> None:
        self._is_sample = is_sample
        self._folders = [os.fspath(folder) for folder in dict.fromkeys(folders)]
        self._listed = cache(lambda folder: set(tree.names_in(folder)))
        self.names_in = cache(lambda folder: {_parts(name)[0] for name in self._listed(folder)})
        self._before = cache(self._group)

    def match(self, name: str) -> _Match:
        """Raises `Unreadable` unless exactly one file fits best."""
        parts = _parts(name)
        inside = not re.match(r"/|\.\./|[A-Za-z]:", name)
        found = [_candidate(f, name) for f in self._folders if inside and self._lies_at(f, name)]
        shared = len(parts) if found else 0
        while shared < len(parts) and (closer := self._before(parts[:shared]).get(parts[shared])):
            found, shared = closer, shared + 1
        if not found:
            folders = [f"the folder {os.path.basename(folder)}" for folder in self._folders]
            alike = self._before(()).get(stem_of(parts[0]))
            advice = f"; did you mean {alike[0].relative}?" if alike else ""
            raise Unreadable(f"there is no such file in {text.some(folders)}{advice}")
        if any(_real(other) != _real(found[0]) for other in found[1:]):
            raise Unreadable(f"several files have this name ({text.some(found, 3)})")
        return _Match(found[0], shared)

    def _group(self, end: Parts) -> dict[str, list[_Candidate]]:
        """The files whose paths have this end, by the name before it."""
        groups = defaultdict(list)
        if end:
            for file in self._before(end[:-1])[end[-1]]:
                groups[file.parts[len(end)] if len(file.parts) > len(end) else ""].append(file)
            return groups
        ids = defaultdict(list)  # a picture's name without its extension
        for folder in self._folders:
            names = walk(Path(folder))
            copies = cached_copies(Path(folder), names)
            for file in (_candidate(folder, name) for name in names):
                groups[file.parts[0]].append(file)
                if self._is_sample(file.relative) and file.relative not in copies:
                    ids[stem_of(file.parts[0])].append(file)
        return ids | groups

    def _lies_at(self, folder: str, name: str) -> bool:
        """Windows and macOS open a file by any letter case, but its own name must be recorded."""
        parts = name.split("/")
        return tree.is_file(f"{folder}/{name}") and (
            sys.platform == "linux"
            or all(p in self._listed("/".join([folder, *parts[:i]])) for i, p in enumerate(parts))
        )


def _normal(written: str) -> str:
    return posixpath.normpath(written.strip().replace("\\", "/"))


def _parts(path: str) -> Parts:
    names = composed(path).casefold().replace("\\", "/").split("/")[::-1]
    return (names[0], *(sys.intern(name) for name in names[1:] if name not in ("", "..")))


def _candidate(folder: str, relative: str) -> _Candidate:
    return _Candidate(folder, relative, _parts(f"{folder}/{relative}"))


def _real(file: _Candidate) -> str:
    return tree.real_path(os.path.join(file.folder, file.relative))
