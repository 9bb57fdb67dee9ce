"""Questions about the paths that a recipe names. Sources ask here, never the operating system.

An archive is both a file and a folder. A question about what is in one that cannot be read raises
`PackError`.
"""

import os
import posixpath

from packer.files.archives import ARCHIVE_EXTENSIONS
from packer.files.locators import Inside, Locator, place_of
from reader.errors import PackError

AnyPath = str | os.PathLike[str]


def is_file(path: AnyPath) -> bool:
    place = place_of(path)
    if isinstance(place, Inside):
        return place.archive.index.file(place.name) is not None
    return os.path.isfile(place)


def is_archive(path: AnyPath) -> bool:
    return os.fspath(path).lower().endswith(ARCHIVE_EXTENSIONS) and is_file(path)


def is_folder(path: AnyPath) -> bool:
    place = place_of(path)
    if isinstance(place, Inside):
        return place.archive.index.folder(place.name) is not None or is_archive(path)
    return os.path.isdir(place) or is_archive(place)


def names_in(folder: AnyPath) -> list[str]:
    """The files and folders right under it."""
    return list(entries_in(folder))


def entries_in(folder: AnyPath) -> dict[str, bool]:
    """The names right under it, each with whether it is a folder. Here an archive is none."""
    place = place_of(os.path.join(folder, ""))
    if not isinstance(place, Inside):
        with os.scandir(place) as scan:
            return {e.name: os.path.isdir(e.path) if e.is_symlink() else e.is_dir() for e in scan}
    index = place.archive.index
    if (names := index.folder(place.name)) is None:
        raise PackError(f"there is no folder {os.fspath(folder)}")
    return {posixpath.basename(name): index.folder(name) is not None for name in names}


def real_path(path: AnyPath) -> str:
    """With all links followed."""
    place = place_of(path)
    if not isinstance(place, Inside):
        return os.path.realpath(place)
    real = place.archive.index.real(place.name)
    name = place.name if real is None else real
    return os.path.normpath(os.path.join(real_path(place.archive.file.location), name))


def members_in_order(archive: AnyPath) -> list[tuple[str, Locator]]:
    """The name and locator of each regular member, as stored. A name may come more than once."""
    place = place_of(os.path.join(archive, ""))
    if not isinstance(place, Inside) or place.name:
        raise PackError(
            f"{os.fspath(archive)} is not an archive; its name must end in .tar, .tar.gz, "
            ".tar.bz2, .tar.xz, .tar.zst or .zip"
        )
    index, members = place.archive.index, list[tuple[str, Locator]]()
    for entry in index.stored:
        replaced = "" if index.files.get(entry.name) is entry else f" at byte {entry.offset}"
        members.append((entry.name, place.archive.member(entry.name + replaced, entry)))
    return members
