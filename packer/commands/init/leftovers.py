"""The files that a recipe leaves out. They are listed, and unusable annotations are an error."""

import posixpath
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from packer import text
from packer.commands.init.contents import (
    base_stem,
    check_encoding,
    is_archive,
    is_note,
    with_extension,
)
from packer.commands.init.guess import Guess
from packer.commands.init.recipe_text import in_line
from packer.commands.init.splits import matcher
from packer.files.locators import locate
from packer.recipe.key_types import PlainKeys
from packer.sources.paths.listing import stem_of
from packer.sources.paths.splits import split_of
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.table import read_rows
from packer.sources.tables.instance_columns import instance_keys
from reader.errors import PackError

_ANNOTATIONS = (".json", ".jsonl", ".xml", ".txt", ".csv", ".tsv", ".parquet", ".mat", ".xlsx")
_LOOKED_AT = 20  # files, and pictures whose names are looked for in them


def note_unused(guess: Guess, root: Path, names: list[str]) -> None:
    if guess.source["type"] == "coco" or "data" in guess.source:
        return  # these name their other files and splits themselves
    named = [
        matcher(path.relative_to(root).as_posix())
        for source in (guess.source, guess.validation or {})
        for key, path in source.items()
        if isinstance(path, Path) and not (guess.pictures and key == "root")
    ]
    pictures = [name for files in guess.pictures.values() for name in files]
    taken = {*pictures, *guess.consulted}
    headers = {stem_of(name) for name in taken if name.lower().endswith((".mhd", ".nhdr"))}
    taken.update(name for name in names if re.sub(r"\.z?raw(\.gz)?$", "", name) in headers)
    if guess.validation and guess.held_out == "val":
        taken.update(name for name in names if split_of(name) == "val")
    rest = [
        name
        for name in names
        if not (name in taken or is_archive(name) or is_note(name) or any(m(name) for m in named))
    ]
    if guess.source["type"] == "table" and "root" not in guess.source:
        home = matcher(guess.source["table"].parent.relative_to(root).as_posix())
        rest = [name for name in rest if not (home(name) and looks_like_picture(name))]
    if pictures:
        _check_annotations(guess, root, pictures, with_extension(rest, *_ANNOTATIONS))
    few = len(rest) <= 6 and not pictures
    if counts := Counter(name if few else posixpath.dirname(name) or name for name in rest):
        files = set(rest)
        listed = [place if place in files else f"{place} ({n})" for place, n in counts.items()]
        guess.notes.append(f"not used: {text.some(listed, 6)}")


def _check_annotations(guess: Guess, root: Path, pictures: list[str], files: list[str]) -> None:
    stems = set(map(base_stem, pictures))
    beside = [name for name in files if base_stem(name) in stems]
    wanted = [base_stem(name).encode() for name in pictures[:: len(pictures) // _LOOKED_AT + 1]]
    listing = [name for name in files[:_LOOKED_AT] if _mentions(root / name, wanted)]
    plain = guess.source["type"] == "folder" and not guess.scans
    for name in (name for name in files[:_LOOKED_AT] if plain and split_of(name) == "train"):
        if keys := _instance_keys(root / name):
            raise PackError(
                f"{name} has boxes or masks, but none of its columns names the pictures under "
                f"{root}. Write this recipe, with the columns that make a picture's path:\n"
                f"  source: {{type: table, table: {root / name}, {in_line(keys)}, "
                'image: "{COLUMN}/{COLUMN}.jpg"}'
            )
    if plain and (2 * len(beside) >= len(stems) or (listing and guess.source["labels"] == "none")):
        check_encoding(root, (beside or listing)[:_LOOKED_AT])
        raise PackError(
            f"{text.some(beside or listing, 3)} may annotate the pictures under {root}, but not as "
            "COCO, YOLO, VOC, LabelMe or a table does. Convert them; or, to pack the pictures "
            f"alone, write this recipe:\n  source: {{type: folder, root: {guess.source['root']}}}"
        )
    if guess.source["type"] == "videos" and not (beside or listing):
        listing = files  # Kinetics' table has only the start of each name
    if doubtful := beside or listing:
        guess.notes.append(f"annotation files that are NOT used: {text.some(doubtful, 3)}")
        if guess.source["type"] == "videos":
            guess.notes[-1] += '; docs/videos.md says under "Labels and splits" how to use them'
        try:
            check_encoding(root, doubtful[:_LOOKED_AT])
        except PackError as error:
            guess.notes.append(str(error))


def _instance_keys(path: Path) -> PlainKeys:
    with suppress(PackError):
        if path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".parquet"):
            return instance_keys(read_rows(path, path.name, ()))
    return {}


def _mentions(path: Path, stems: list[bytes]) -> bool:
    with locate(path).open() as file:
        data = file.read(64 << 20)
    found = [stem for stem in stems if (stem + b"." if len(stem) < 4 else stem) in data]
    return 2 * len(found) > len(stems)
