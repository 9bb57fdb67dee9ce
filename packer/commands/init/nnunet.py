"""Recognises the layout of nnU-Net and the Medical Decathlon: imagesTr, labelsTr, dataset.json."""

import json
import posixpath
import re
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

from packer import text
from packer.commands.init import cases
from packer.commands.init.contents import SCAN_EXTENSIONS, base_stem
from packer.commands.init.examining import Examiner
from packer.commands.init.guess import Guess
from packer.files.locators import locate, read_bytes
from packer.sources.paths.listing import stem_of

_CHANNEL = re.compile(r"(.+)(_\d{4})")


def guess(root: Path, pictures: list[str], names: list[str], examiner: Examiner) -> Guess | None:
    folders = dict.fromkeys(map(posixpath.dirname, pictures))
    tops = [path.removesuffix("imagesTr") for path in folders if path.split("/")[-1] == "imagesTr"]
    if (top := next((path for path in tops if f"{path}labelsTr" in folders), None)) is None:
        return None
    below = [name.removeprefix(top) for name in pictures if name.startswith(top)]
    suffixes = _suffixes(below)
    images, masks = _members(below, "imagesTr", suffixes), _members(below, "labelsTr", [""])
    if not any(masks[0].files.keys() & image.files.keys() for image in images):
        return None
    first = top + next(iter(masks[0].files.values()))
    whole = first.lower().endswith(SCAN_EXTENSIONS)
    if not whole and (header := examiner.examine([[locate(root, first)]])[0][0].header):
        whole = header.frames > 1
    if not whole and f"{top}dataset.json" not in names and suffixes == [""]:
        return None  # plain pairs
    what = f"{'the Decathlon' if suffixes == [''] else 'nnU-Net'}'s layout"
    kind = "volumes" if whole else "pairs"
    result = cases.guess(what, kind, root, top, _fields(images, masks, whole))
    if f"{top}dataset.json" in names:
        _describe(result, root, f"{top}dataset.json", len(masks[0].files))
    tests = _members(below, "imagesTs", suffixes)
    if all(test.files for test in tests):
        _add_tests(result, top, tests, _members(below, "labelsTs", [""]), whole)
    return result


def _add_tests(
    result: Guess,
    top: str,
    images: list[cases.CaseMember],
    masks: list[cases.CaseMember],
    whole: bool,
) -> None:
    complete = all(image.files.keys() == masks[0].files.keys() for image in images)
    fields = _fields(images, masks * complete, whole)
    result.consulted += chain(*cases.files_of(fields, top).values())
    result.held_out, result.validation = "test", {"members": cases.patterns_of(fields)}
    if not whole and len(fields) == 1:  # pairs take two members
        folder = {"type": "folder", "members": None, "pattern": images[0].pattern, "labels": "none"}
        result.validation = folder


def _suffixes(names: list[str]) -> list[str]:
    """What follows the case in each channel's file name."""
    images, labels = (
        {base_stem(name) for name in names if posixpath.dirname(name) == folder}
        for folder in ("imagesTr", "labelsTr")
    )
    found = [match for stem in images - labels if (match := _CHANNEL.fullmatch(stem))]
    return sorted({match[2] for match in found if match[1] in labels}) or [""]


def _members(names: list[str], folder: str, suffixes: list[str]) -> list[cases.CaseMember]:
    inside = [name for name in names if posixpath.dirname(name) == folder]
    extensions = Counter(name[len(stem_of(name)) :] for name in inside)
    extension = max(extensions, key=extensions.__getitem__, default="")
    return [cases.member(f"{folder}/{{case}}{suffix}{extension}", inside) for suffix in suffixes]


def _fields(
    images: list[cases.CaseMember], masks: list[cases.CaseMember], whole: bool
) -> cases.Members:
    """Only a volume takes its channels from several files."""
    apart = {f"image_{at}" if at else "image": [member] for at, member in enumerate(images)}
    return ({"image": images} if whole else apart) | ({"mask": masks} if masks else {})


def _describe(result: Guess, root: Path, name: str, present: int) -> None:
    """Only names are taken from the file. The cases are those that are there."""
    result.consulted.append(name)
    try:
        said = json.loads(read_bytes(locate(root, name)))
        channels = said.get("channel_names") or said.get("modality") or {}
        channels = [str(channels[key]) for key in sorted(channels, key=int)]
        regions = _regions(said.get("labels") or {})
        listed = int(said.get("numTraining", present))
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError):
        result.notes.append(f"{name} is not as nnU-Net writes it, so the classes have no names")
        return
    if channels:
        result.what += f", with {text.some(channels)}"
        result.ct = all(channel.upper() == "CT" for channel in channels)
    if listed != present:
        result.notes.append(f"{name} lists {listed:,} training cases, and {present:,} are there")
    classes: dict[int, str] = {}
    for title, indices in sorted(regions, key=lambda region: -len(region[1])):
        classes |= {index: f"{title} ({index})" if indices[1:] else title for index in indices}
    if joined := [f"{title} = {indices}" for title, indices in regions if indices[1:]]:
        result.notes.append(f"regions, to be joined in training: {text.some(joined, 8, '; ')}")
    if classes:
        mask = {"kind": "mask", "classes": dict(sorted(classes.items()))}
        result.keys["fields"] = {"mask": mask}, "the names are from dataset.json"


def _regions(labels: dict[str, Any]) -> list[tuple[str, list[int]]]:
    """Version 1 has {index: name}. Version 2 has {name: index}, or a list of those for a region."""
    if all(key.isdecimal() and isinstance(value, str) for key, value in labels.items()):
        return [(title, [int(index)]) for index, title in labels.items()]
    return [
        (title, [int(index) for index in (value if isinstance(value, list) else [value])])
        for title, value in labels.items()
    ]
