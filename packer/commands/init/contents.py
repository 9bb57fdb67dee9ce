"""The files that a guess is made from: those of a folder, of its archives, or one file."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from packer import text
from packer.errors import DamagedArchive, RecipeError, Unreadable
from packer.files.archives import ARCHIVE_EXTENSIONS, TAR_EXTENSIONS, is_compressed
from packer.files.locators import list_ahead, locate, read_bytes
from packer.files.tree import is_file, is_folder
from packer.recipe.key_types import PlainKeys
from packer.sources.context import SourceContext
from packer.sources.paths.caches import cached_copies
from packer.sources.paths.file_sets import files_named
from packer.sources.paths.listing import stem_of, walk
from packer.sources.pictures.slices import VOLUME_EXTENSIONS, looks_like_picture
from reader.errors import PackError

SCAN_EXTENSIONS = (".nii", ".nii.gz", *VOLUME_EXTENSIONS)
_TEXT_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt")
_MOST_ARCHIVES = 12  # that are looked into
_MOST_INFLATED = 200_000_000  # bytes of numbered compressed tars, after which the rest are not


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_EXTENSIONS)


def contents(path: Path) -> tuple[Path, list[str]]:
    """A root, and the names under it, without the copies that Ultralytics caches."""
    root, names = _listed(path)
    copies = cached_copies(root, names)
    return root, [name for name in names if name not in copies]


def _listed(path: Path) -> tuple[Path, list[str]]:
    """Archives are entered if no picture lies outside them."""
    if is_file(path) and not is_archive(path.name):
        kind = path.suffix.lower()  # of its kind, only this file counts
        beside = walk(path.parent)
        return path.parent, [n for n in beside if n == path.name or not n.lower().endswith(kind)]
    if is_file(path):
        root, names = path.parent, [path.name]
    elif is_folder(path):
        root, names = path, walk(path)
    else:
        raise RecipeError(f"there is no folder {path}")
    if any(map(looks_like_picture, names)) or with_extension(names, *VOLUME_EXTENSIONS):
        return root, names
    archives = _first_of_each_run(root / name for name in names if is_archive(name))
    del archives[_MOST_ARCHIVES:]
    list_ahead(archives)
    for archive, members in _members(archives).items():
        if archive == path and all(map(is_note, members)):
            raise PackError(f"there are no pictures in {path}")
        names += [f"{archive.relative_to(root).as_posix()}/{member}" for member in members]
    return root, names


def _members(archives: list[Path]) -> dict[Path, list[str]]:
    """A damaged tar is passed over if it is one of several numbered shards. A build reports it."""
    members, damaged = {}, {}
    for archive in archives:
        try:
            members[archive] = walk(archive)
        except DamagedArchive as error:
            damaged[archive] = error
    runs = {_run_of(path) for path in members if path.name.lower().endswith(TAR_EXTENSIONS)}
    for archive, problem in damaged.items():
        if _run_of(archive) not in runs:
            raise problem
    return members


def _run_of(archive: Path) -> str:
    return re.sub(r"\d+", "", str(archive))


def _first_of_each_run(archives: Iterable[Path]) -> list[Path]:
    """To list a compressed tar is to inflate it, so of numbered ones only the first are taken."""
    taken, sizes = [], Counter[str]()
    for path in archives:
        if sizes[run := _run_of(path)] < _MOST_INFLATED:
            taken.append(path)
            with suppress(Unreadable, OSError), (file := locate(path)).open() as stream:
                sizes[run] += file.signature().size * is_compressed(stream)
    return taken


def to_try(source: PlainKeys) -> PlainKeys:
    """A guessed source, with only the first of its shards if they are compressed."""
    if "shards" not in source:
        return source
    aside = SourceContext.without_recipe()
    shards = files_named(str(source["shards"]), ("source", "shards"), aside)
    return source | {"shards": _first_of_each_run(shards.values())}


def pictures_among(names: list[str]) -> list[str]:
    """DICOM files often have no extension, but licences and notes have none either."""
    # As in a build, what needs the volumes extra is a stray without it, unless it is all there is.
    read = all(map(find_spec, ("nrrd", "SimpleITK"))) or not any(map(looks_like_picture, names))
    volumes = set(with_extension(names, *VOLUME_EXTENSIONS) if read else ())
    return [
        name
        for name in names
        if looks_like_picture(name)
        or name in volumes
        or (stem_of(name) == name and not is_note(name))
    ]


def is_note(name: str) -> bool:
    return posixpath.basename(name).lower().startswith(("readme", "licen", "copying", "citation"))


def with_extension(names: list[str], *extensions: str) -> list[str]:
    return [name for name in names if name.lower().endswith(extensions) and not is_note(name)]


def check_encoding(root: Path, names: list[str]) -> None:
    """Raises a build's error for a text file that it could not decode."""
    for name in with_extension(names, *_TEXT_EXTENSIONS):
        text.decode(read_bytes(locate(root, name)), name)


def common_folder(names: list[str]) -> str:
    return posixpath.commonpath([posixpath.dirname(name) for name in names])


def base_stem(name: str) -> str:
    return stem_of(posixpath.basename(name))
