"""A mask field's keys: whether it holds indices or colours, and what its colours are called."""

import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from packer.commands.init.contents import with_extension
from packer.commands.init.examining import Examined
from packer.files.locators import locate, read_text
from packer.recipe.key_types import PlainKeys
from packer.tasks import tones
from reader.errors import PackError

_COLOUR = re.compile(r"(?<![\w.])(\d{1,3})[,;\s]+(\d{1,3})[,;\s]+(\d{1,3})(?![,;\s]*\d+\b)")
_LEGEND_BYTES = 1 << 16
_MOST = 255  # classes
_MOSTLY = 0.9  # of the files
_GRAY_NOISE = 8  # levels between the channels of a gray
_OFF_BLEND = 40  # levels; a clipped overshoot is nearer to the blends than this
_APART, _VISIBLE = 20, 64  # of 255: the levels of classes that were chosen for the eye


class MaskKeys(NamedTuple):
    keys: PlainKeys
    comment: str
    legend: str | None = None  # the file that names the colours


def keys_of(seen: list[Examined], root: Path, names: list[str]) -> MaskKeys | None:
    """None if these are no masks."""
    seen = [one for one in seen if one.header]
    if _are_lossy(seen):
        if two := two_classes(seen):
            return MaskKeys({"kind": "mask"} | two, "two classes, in lossy files")
        toned = tones.contrast(_tones(seen)) and _mostly_toned(seen)
        return MaskKeys({"kind": "mask"}, "classes, in lossy files") if toned else None
    if all(one.indices for one in seen):
        return MaskKeys(
            {"kind": "mask"}, "class indices; classes: [a, b] names them, and map renumbers"
        )
    colours = sum((Counter(one.colours) for one in seen), Counter[int]())
    if any(one.blended for one in seen) and len(found := _tones(seen)) > 1 and _mostly_toned(seen):
        colours = Counter(found)
    elif not all(one.colours for one in seen) or len(colours) > _MOST:
        return None
    for name in with_extension(names, ".txt", ".csv")[:50]:
        if colours.keys() <= set((legend := _legend(root / name)).values()):
            return MaskKeys(
                _keys(legend), f"the colours of {name}; their order gives the indices", name
            )
    comment = "the colours that were seen; name them. Their order gives the indices"
    return MaskKeys(_keys(_unnamed(colours)), comment)


def two_classes(seen: list[Examined]) -> PlainKeys | None:
    """The keys that read lossy or antialiased masks, if these plainly hold two classes."""
    seen = [one for one in seen if one.header]
    found = _tones(seen)
    levels = tones.levels_of(list(found))
    headers = [one.header for one in seen if one.header]
    # A threshold alone would compare a palette's indices.
    paletted = any(header.colours or header.format == "palette png" for header in headers)
    gray = not paletted and bool((np.ptp(levels, axis=1) <= _GRAY_NOISE).all())
    if len(found) == 2 and tones.contrast(found) and _mostly_toned(seen):
        exact = {c for one in seen if one.header and not one.header.lossy for c in one.colours}
        if not _are_blends(tones.levels_of(list(exact)), *levels):
            return None
        if not gray:
            return {"colors": _keys(_unnamed(found))["colors"], "threshold": 128}
        ends = np.where(levels < _GRAY_NOISE, 0, np.where(levels > 255 - _GRAY_NOISE, 255, levels))
        units = {257 if header.dtype == "uint16" else 1 for header in headers}
        return {"threshold": math.ceil(ends.mean() * min(units))} if len(units) == 1 else None
    extreme = bool(((levels < 32) | (levels > 223)).all())
    two = len(found) <= 2 and gray and extreme and all(one.two_tones for one in seen)
    return {"threshold": 128} if two else None


def white_keys(seen: list[Examined], keys: PlainKeys) -> PlainKeys:
    """White is a class among only black and well-spaced grays, so these become 0, 1, 2, ...

    Among indices, which lie close together, 255 means "ignore" and stays.
    """
    seen = [one for one in seen if one.header]
    if keys != {"kind": "mask"} or any(one.values is None or one.blended for one in seen):
        return {}
    black, *levels = sorted({0}.union(*(one.values or () for one in seen)))
    if black or not levels or levels[-1] not in (255, 65535):
        return {}
    unit = levels[-1] // 255
    apart = all(high - low >= _APART * unit for low, high in pairwise([0, *levels]))
    if not apart or (len(levels) > 1 and levels[-2] < _VISIBLE * unit):
        return {}
    return {"map": {level: index for index, level in enumerate(levels, 1)}}


def _are_blends(colours: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """If not, a third class is too thin to have a tone."""
    way = second - first
    nearest = first + np.outer((colours - first) @ way / (way @ way), way)
    return bool((np.abs(colours - nearest) <= _OFF_BLEND).all())


def _are_lossy(seen: list[Examined]) -> bool:
    return all(one.header and one.header.lossy for one in seen)


def _tones(seen: list[Examined]) -> tones.Tones:
    return tones.joined(sum((Counter(one.tones) for one in seen), Counter[int]()), _are_lossy(seen))


def _mostly_toned(seen: list[Examined]) -> bool:
    """A mask of a tiny object has no tones, but is nearly all of one colour."""
    return sum(bool(one.tones) or one.two_tones for one in seen) >= _MOSTLY * len(seen)


def _unnamed(colours: dict[int, int]) -> dict[str, int]:
    ranked = sorted(colours, key=lambda colour: (colour != 0, -colours[colour]))
    return {f"color_{colour:06x}": colour for colour in ranked}


def _keys(colours: dict[str, int]) -> PlainKeys:
    return {"kind": "mask", "colors": {name: list(c.to_bytes(3)) for name, c in colours.items()}}


def _legend(path: Path) -> dict[str, int]:
    """Lines that each have a name and three levels, as in CamVid's, CVAT's and Kaggle's files."""
    if (file := locate(path)).signature().size > _LEGEND_BYTES:
        return {}
    try:
        lines = read_text(file).splitlines()
    except PackError:
        return {}
    legend: dict[str, int] = {}
    for line in lines:
        found = _COLOUR.search(line)
        if found and max(levels := [int(level) for level in found.groups()]) < 256:
            name = (line[: found.start()] + " " + line[found.end() :]).strip(" \t,;:()[]\"'")
            if name and int.from_bytes(levels) not in legend.values():
                legend.setdefault(name, int.from_bytes(levels))
    return legend
