"""Chooses a guess's pixel settings, from a look at some of its files."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from packer import formats, text
from packer.commands.init.guess import Guess
from packer.errors import NotAPicture, Unreadable
from packer.findings import ignore
from packer.formats.interface import DecodeRequest, Header
from packer.recipe.keys import Limits
from packer.runners.heartbeat import Heartbeat
from packer.runners.pool import Pool
from packer.runners.progress import MeteredRunner
from packer.sources.slices import looks_like_picture
from reader.errors import PackError

_LOOKED_AT = 200  # files of each field


class _Examined(NamedTuple):
    header: Header | None = None
    problem: str = ""
    nonfinite: bool = False
    indices: bool = False  # it can be a mask


def _look(paths: Sequence[str], heartbeat: Heartbeat) -> list[_Examined]:
    seen = []
    for done, path in enumerate(paths):
        try:
            heartbeat.at(done, path)
            data = Path(path).read_bytes() if os.path.isfile(path) else b""
            header = formats.probe(data, Limits().pixels)
            if not header.channels:
                seen.append(_Examined(header))
                continue
            pixels = np.atleast_3d(formats.decode(data, DecodeRequest(indices=True), ignore)(0))
            finite = bool(np.isfinite(pixels).all())
            whole = finite and bool((pixels == np.rint(pixels[..., :1])).all())
            seen.append(_Examined(header, nonfinite=not finite, indices=whole))
        except Unreadable as error:
            stray = isinstance(error, NotAPicture) and not looks_like_picture(path)
            seen.append(_Examined(problem="" if stray else f"{os.path.basename(path)}: {error}"))
    return seen


def add_settings(guess: Guess, folder: Path) -> None:
    chosen = [
        [str(folder / name) for name in names[:: -(-len(names) // _LOOKED_AT)]]
        for names in guess.pictures.values()
    ]
    with closing(Pool(2, Limits().seconds_per_file)) as pool:
        looks = MeteredRunner(pool, visible=False).map(
            "looking", _look, chosen, list(map(len, chosen))
        )
    fields: dict[str, list[_Examined]] = dict(zip(guess.pictures, looks, strict=True))
    problems = [seen.problem for own in looks for seen in own if seen.problem]
    if "mask" in fields and all(seen.indices for seen in fields["mask"] if seen.header):
        guess.keys["fields"] = {"mask": {"kind": "mask"}}, "class indices; map: {255: 1} renumbers"
        del fields["mask"]
    headers = [seen.header for own in fields.values() for seen in own if seen.header]
    headers = [header for header in headers if not header.localizer] or headers
    if not headers:
        raise PackError(f"no picture under {folder} can be read: {text.some(problems, 3, '; ')}")
    if not any(header.channels for header in headers):
        named = list(headers[0].named or ())
        layers = [[f"{name[:-1]}{c}" for c in "RGB"] for name in named if name.endswith(".R")]
        channels = next((layer for layer in layers if set(layer) <= set(named)), named[:1])
        guess.keys["channels"] = channels, f"of {text.some(named, 20)}"
    elif not all(header.channels for header in headers):
        problems.append("some EXR files have no R, G, B or Y")
    if problems:
        guess.keys["on_error"] = "skip", problems[0]
    if any(seen.nonfinite for own in looks for seen in own):
        guess.keys["nonfinite"] = 0, "some files hold NaN or Inf"
    _for_kind(guess, headers)


def _for_kind(guess: Guess, headers: list[Header]) -> None:
    keys, source = guess.keys, guess.source
    floats = {"float" in header.dtype for header in headers}
    kinds = sorted({header.format.split()[-1].upper() for header in headers})
    guess.what += f" ({', '.join(kinds)})"
    if all(header.measured and header.format != "exr" for header in headers):
        first, *others = (name for name in guess.pictures if name != "mask")
        scaling = {"minmax": {"from": first}} if others else "minmax"  # one range for a pair
        keys["normalize"] = scaling, "each slice to 0..1; or {window: [-160, 240]}, in HU"
        if source["type"] == "folder":
            guess.what, source["labels"] = (
                f"scans, a sample for each slice ({', '.join(kinds)})",
                "none",
            )
    elif len(floats) > 1:
        keys["dtype"] = "float32", "there are integer files and float files"
    elif all(header.dtype in ("uint8", "uint16") and not header.measured for header in headers):
        photos = source["type"] != "pairs" or "mask" in source["members"]
        colour = photos and any(header.channels == 3 for header in headers)
        colour = colour and all(header.channels in (1, 3) for header in headers)
        keys["normalize"] = "imagenet" if colour else "unit", "or dataset, to measure mean and std"
    if len({header.size for header in headers}) == 1:
        return
    if source["type"] == "coco":
        keys["resize"] = {"size": [640, 640], "fit": "pad"}, "height, width; or leave it out"
    elif guess.what.startswith("class") and "normalize" in keys:
        keys["resize"] = {"size": [224, 224], "fit": "crop"}, "height, width; or {short_side: 256}"
    else:
        guess.notes.append("the pictures differ in size: add resize, or crop with augment")
