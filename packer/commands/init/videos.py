"""Recognises a folder of videos, with class folders or a table of labels."""

import os
import posixpath
from pathlib import Path

from packer import text
from packer.commands.init import folders, splits
from packer.commands.init.contents import base_stem, with_extension
from packer.commands.init.examining import VIDEOS_LOOKED_AT, Examiner, spread
from packer.commands.init.guess import Guess
from packer.files.locators import locate, read_bytes
from packer.formats.interface import Header
from packer.planning.video_sizes import SHORT_SIDE
from packer.sources.labels.folder_labels import COLUMNS
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.pictures.slices import looks_like_picture, looks_like_video
from packer.sources.tables.delimited import read_table
from reader.errors import PackError

_TRIED = 12  # tables


def among(names: list[str]) -> list[str]:
    """The videos, unless they are a few beside many pictures. GIFs alone count as pictures."""
    videos = list(filter(looks_like_video, names))
    stems = set(map(base_stem, videos))  # a thumbnail has its video's
    pictures = sum(looks_like_picture(name) and base_stem(name) not in stems for name in names)
    return videos if sum(not looks_like_picture(name) for name in videos) >= (pictures or 1) else []


def guess(root: Path, videos: list[str], names: list[str], examiner: Examiner) -> Guess:
    training = splits.training(videos)
    found = folders.guess(root, training, videos)
    source, classes = found.source, folders.labelling(training)[1]
    source["type"] = "videos"
    tops = {name.partition("/")[0] for name in _below(root, source["root"], training)}
    if source["labels"] == "folders" and 1 < len(tops) < classes and "pattern" not in source:
        source["labels"], classes = "top", len(tops)  # as class/recording/clip.avi
    found.what = f"videos in {classes} class folders" if classes else "a folder of videos"
    if classes and "pattern" not in source:
        _add_lists(found, root, training, names)
    elif not classes and (table := _label_table(root, training, names)):
        found.what, source["labels"] = "videos with a table of labels", root / table
    _add_settings(found, root, training, examiner)
    return found


def _below(root: Path, folder: Path, names: list[str]) -> list[str]:
    return [(root / name).relative_to(folder).as_posix() for name in names]


def _add_lists(found: Guess, root: Path, videos: list[str], names: list[str]) -> None:
    """Such as UCF-101's trainlist01.txt, with testlist01.txt beside it."""
    paths = set(_below(root, found.source["root"], videos))
    for name in with_extension(names, ".txt"):
        folder, file = posixpath.split(name)
        first = read_bytes(locate(root, name)).split()[:1] if "train" in file else []
        if first and os.fsdecode(first[0]) in paths:
            found.source["files"] = root / name
            for split in ("test", "val"):
                if (twin := posixpath.join(folder, file.replace("train", split))) in names:
                    found.validation, found.held_out = found.source | {"files": root / twin}, split
            return


def single(root: Path, name: str, examiner: Examiner) -> Guess:
    found = Guess("one video", {"type": "videos", "root": root / name}, {"image": [name]})
    _add_settings(found, root, [name], examiner)
    return found


def _label_table(root: Path, videos: list[str], names: list[str]) -> str | None:
    stems = set(map(base_stem, videos))
    tables = splits.train_first(with_extension(names, ".csv", ".tsv", ".txt"))
    for name in sorted(tables, key=lambda name: "train" not in name)[:_TRIED]:
        try:
            rows = read_table(locate(root, name), COLUMNS).rows
        except PackError:
            continue
        if any(path in stems or base_stem(path) in stems for _, (path, _) in rows):
            return name
    return None


def _add_settings(found: Guess, root: Path, videos: list[str], examiner: Examiner) -> None:
    chosen = spread(videos, VIDEOS_LOOKED_AT)
    seen = examiner.video_headers([locate(root, name) for name in chosen])
    headers = [header for header in seen if isinstance(header, Header)]
    problems = [
        f"{name}: {header.reason}"
        for name, header in zip(chosen, seen, strict=True)
        if isinstance(header, ProbeFailure)
    ]
    if not headers:
        raise PackError(f"no video under {root} can be read: {text.some(problems, 3, '; ')}")
    if problems:
        found.keys["on_error"] = "skip", (why := text.some(problems, 1, " "))
        found.notes.append(f"on_error: skip is set, since {why}")
    usual = "imagenet" if any(header.channels == 3 for header in headers) else "unit"
    found.keys["normalize"] = usual, "or dataset, to measure mean and std"
    if len({(header.size, header.orientation > 4) for header in headers}) > 1:
        found.keys["resize"] = {"short_side": SHORT_SIDE}, "the videos differ in size"
    frames = sum(header.frames for header in headers) * len(videos) // len(chosen)
    found.notes.append(
        f"a sample is a frame, and there are about {frames:,}; packer build --dry-run says how "
        "large the pack would be, and what fps, resize and storage would save"
    )
