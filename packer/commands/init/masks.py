"""A mask field's keys: whether it holds indices or colours, and what its colours are called."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from packer import text
from packer.commands.init.contents import with_extension
from packer.commands.init.examining import Examined
from packer.files.locators import locate, read_bytes
from reader.errors import PackError

_COLOUR = re.compile(r"(?<![\w.])(\d{1,3})[,;\s]+(\d{1,3})[,;\s]+(\d{1,3})(?![,;\s]*\d+\b)")
_LEGEND_BYTES = 1 << 16
_MOST = 255  # classes


class MaskKeys(NamedTuple):
    keys: dict[str, Any]
    comment: str
    legend: str | None = None  # the file that names the colours


def keys_of(seen: list[Examined], root: Path, names: list[str]) -> MaskKeys | None:
    """None if these are no masks."""
    seen = [one for one in seen if one.header]
    if all(one.header and one.header.lossy for one in seen):
        two = all(one.two_tones for one in seen)
        keys = {"kind": "mask", "threshold": 128}
        return MaskKeys(keys, "two classes, in lossy files") if two else None
    if all(one.indices for one in seen):
        return MaskKeys(
            {"kind": "mask"}, "class indices; classes: [a, b] names them, and map renumbers"
        )
    colours = sum((Counter(one.colours) for one in seen), Counter[int]())
    if not all(one.colours for one in seen) or len(colours) > _MOST:
        return None
    for name in with_extension(names, ".txt", ".csv")[:50]:
        if colours.keys() <= set((legend := _legend(root / name)).values()):
            return MaskKeys(
                _keys(legend), f"the colours of {name}; their order gives the indices", name
            )
    ranked = sorted(colours, key=lambda colour: (colour != 0, -colours[colour]))
    unnamed = {f"color_{colour:06x}": colour for colour in ranked}
    return MaskKeys(
        _keys(unnamed), "the colours that were seen; name them. Their order gives the indices"
    )


def white_keys(seen: list[Examined], keys: dict[str, Any]) -> dict[str, Any]:
    """Among only 0 and 255, 255 is the object, and a loss wants it as 1."""
    values = [one.values for one in seen if one.header]
    white = None not in values and any(255 in distinct for distinct in values if distinct)
    return {"map": {255: 1}} if white and keys == {"kind": "mask"} else {}


def _keys(colours: dict[str, int]) -> dict[str, Any]:
    return {"kind": "mask", "colors": {name: list(c.to_bytes(3)) for name, c in colours.items()}}


def _legend(path: Path) -> dict[str, int]:
    """Lines that each have a name and three levels, as in CamVid's, CVAT's and Kaggle's files."""
    if (file := locate(path)).signature().size > _LEGEND_BYTES:
        return {}
    try:
        lines = text.decode(read_bytes(file), str(path)).splitlines()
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
