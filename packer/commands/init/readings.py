"""For each stop that the files can decide, the reading that they support.

A reading changes the guess and says what it did. It gives None if the files leave the matter open.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from packer.commands.init import box_formats, masks
from packer.commands.init.examining import Examined, Examiner
from packer.commands.init.guess import Guess
from packer.commands.init.recipe_text import in_line
from packer.commands.init.trial import Stop
from packer.recipe import yaml_parsing
from packer.sources.instances import yolo_data
from packer.sources.tables.box_columns import by_headings

Reading = Callable[[Guess, Stop, Examiner], str | None]

_MOST_BANDS = 16  # of a multispectral camera
_NEVER_MASKS = ("lr", "hr", "low", "full")
_DSEC = re.compile(r"(?i)(?<![a-z])dsec(?![a-z])|flow[/\\_](for|back)ward[/\\]\d{6}\.png$")


def _in_source(guess: Guess, **keys: object) -> str:
    guess.source |= keys
    return f"the source has {in_line(keys)}"


def _in_field(guess: Guess, stop: Stop, **keys: object) -> str:
    guess.set_field(stop.field, keys)
    return f"{stop.field} has {in_line(keys)}"


def _always(**keys: object) -> Reading:
    """For a stop whose detector has already weighed the files."""
    return lambda guess, stop, _: (
        _in_field(guess, stop, **keys) if stop.field else _in_source(guess, **keys)
    )


def _value(stop: Stop, word: str) -> Any:
    """A word of the remedies is a value as a recipe would write it."""
    return yaml_parsing.parse(f"value: {stop.words[word]}", word)[0]["value"]


def _examined(stop: Stop, examiner: Examiner) -> list[Examined]:
    files = [p.content for p in stop.pictures if not isinstance(p.content, np.ndarray)]
    return examiner.examine([files])[0]


def _with_channels(guess: Guess, stop: Stop, channels: str) -> str:
    if guess.keys.get("normalize", ("",))[0] == "imagenet":  # which has three channels
        guess.keys["normalize"] = "unit", guess.keys["normalize"][1]
    return _in_field(guess, stop, channels=channels)


def _alpha(guess: Guess, stop: Stop, _: Examiner) -> str:
    alone = all(picture.header.alpha_draws for picture in stop.pictures)
    return _with_channels(guess, stop, "alpha" if alone else "rgba")


def _axes(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    """Files agree on their few channels, and differ in their slices."""
    headers = [picture.header for picture in stop.pictures]
    if len(headers) < 2 or not all(header.unnamed_axes for header in headers):
        return None
    shortest = {min(header.frames, header.size[1]) for header in headers}
    if len(shortest) == 1 and max(shortest) <= _MOST_BANDS:
        return _with_channels(guess, stop, "all")
    sizes, slices = {h.size for h in headers}, {h.frames for h in headers}
    if len(sizes) == 1 and len(slices) > 1 and min(sizes.pop()) > _MOST_BANDS:
        return _in_field(guess, stop, channels="gray")
    return None


def _unturned(guess: Guess, *_: object) -> str:
    guess.keys["orientation"] = "keep", "some volumes do not say where they lie"
    return "orientation: keep is set"


def _as_volumes(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    whole = all(p.header.frames > 1 for pictures in stop.source.pictures.values() for p in pictures)
    return _in_source(guess, type="volumes") if whole else None


def _kind(guess: Guess, stop: Stop, examiner: Examiner) -> str | None:
    seen = [] if stop.field in _NEVER_MASKS else _examined(stop, examiner)
    found = masks.keys_of(seen, Path(), []) if seen else None
    if not found and any(one.blended or (one.header and one.header.lossy) for one in seen):
        return None  # the build takes them for masks, and their values do not speak against it
    keys = found.keys | masks.white_keys(seen, found.keys) if found else {"kind": "image"}
    return _in_field(guess, stop, **keys)


def _two_tones(guess: Guess, stop: Stop, examiner: Examiner) -> str | None:
    if not (keys := masks.two_classes(_examined(stop, examiner))):
        return None
    if len(guess.fields.get(stop.field, {}).get("colors", ())) == 2:  # a legend may have named them
        keys = {"threshold": 128}
    return _in_field(guess, stop, **keys)


def _flow_steps(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    dsec = all(_DSEC.search(picture.location) for picture in stop.pictures)
    return _in_field(guess, stop, steps_per_pixel=128) if dsec else None


def _below_folders(guess: Guess, *_: object) -> str | None:
    return None if "pattern" in guess.source else _in_source(guess, pattern="*/**")


def _yolo_masks(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    folders = {name: Path(folder) for name, folder in _value(stop, "members").items()}
    if not all(folder.is_absolute() for folder in folders.values()):
        return None
    root, mask = Path(os.path.commonpath(list(folders.values()))), _value(stop, "mask")
    if isinstance(names := yolo_data.load(guess.source["data"]).names, list | dict):
        mask["classes"] = names
    members = {name: folder.relative_to(root).as_posix() for name, folder in folders.items()}
    guess.source = {"type": "pairs", "root": root, "members": members}
    guess.set_field("mask", mask)
    return "they are read as pairs of image and mask"


def _separator(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    in_cells = guess.source["type"] in ("table", "webdataset")
    return _in_source(guess, separator=stop.words["mark"]) if in_cells else None


def _no_resize(guess: Guess, *_: object) -> str:
    guess.keys.pop("resize", None)
    return "there is no resize"


def _instance_masks(guess: Guess, stop: Stop, _: Examiner) -> str:
    instances = sum(len(record.annotations) for record in stop.source.records)
    return _in_source(guess, masks="none" if 2 * stop.finding.count > instances else "from_boxes")


def _box_units(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    """Boxes within 0..100 may be pixels, and so may a few within 0..1."""
    annotated = sum(bool(record.annotations) for record in stop.source.records)
    if stop.words["units"] != "shares" or 2 * stop.finding.count <= annotated:
        return None
    four = isinstance(guess.source.get("boxes"), list) and by_headings(guess.source["boxes"])
    known = "box_format" in guess.source or (four and four.format)
    if guess.source["type"] not in ("coco", "table") or known:
        return _in_source(guess, box_units="shares")
    found = _decided_format(guess, stop)
    return found and _in_source(guess, box_units="shares", box_format=found)


def _box_format(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    found = _decided_format(guess, stop)
    return found and _in_source(guess, box_format=found)


def _decided_format(guess: Guess, stop: Stop) -> str | None:
    if guess.source["type"] == "table":
        return box_formats.within_pictures(stop.source)
    return box_formats.decided(guess.source["annotations"])


def _no_boxes(guess: Guess, *_: object) -> str:
    guess.source["boxes"] = None
    return "they are packed as further columns"


def _keypoint_shape(guess: Guess, stop: Stop, _: Examiner) -> str | None:
    """Six numbers are two keypoints or three."""
    count, each = shape = _value(stop, "shape")
    return _in_source(guess, kpt_shape=shape) if count * each % 6 else None


READINGS: dict[str, Reading] = {
    "alpha_dropped": _alpha,
    "axes_assumed": _axes,
    "volume_assumed": _axes,
    "nodata_kept": _always(padding=0),
    "volume_unturned": _unturned,
    "pair_misaligned": _as_volumes,
    "segment_fractional": _always(threshold=0.5),
    "mask_as_image": _kind,
    "palette_as_image": _kind,
    "mask_blended": _two_tones,
    "dense_as_image": lambda guess, stop, _: _in_field(guess, stop, kind=stop.words["kind"]),
    "flow_steps_unknown": _flow_steps,
    "class_nested": _always(labels="top"),
    "outside_classes": _below_folders,
    "class_combined": _separator,
    "coordinates_unmoved": _no_resize,
    "masks_unread": _yolo_masks,
    "mask_missing": _instance_masks,
    "not_in_pixels": _box_units,
    "boxes_picture_sized": _no_boxes,
    "boxes_as_corners": _box_format,
    "runs_crosswise": lambda guess, stop, _: _in_source(guess, rle_order=stop.words["order"]),
    "runs_mirrored": _always(rle_order="rows"),
    "rows_like_poses": _keypoint_shape,
    "instance_ignored": _always(ignored="crowd"),
}
