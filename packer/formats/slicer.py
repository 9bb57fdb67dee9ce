"""The segments that 3D Slicer lists in a NRRD file's notes."""

import re
from collections.abc import Mapping

from packer.errors import Unreadable
from packer.formats.interface import Segment, Segmentation
from packer.formats.segments import unnamed


def segmentation(notes: Mapping[str, str], layers: int) -> Segmentation | None:
    """NRRD's own fields place the voxels, so the extents and their offset are not needed."""
    keys = (re.fullmatch(r"(Segment\d+)_(Name|ID)", key) for key in notes)
    prefixes = dict.fromkeys(found[1] for found in keys if found)
    stored = [notes.get(f"Segmentation_{word}Representation") for word in ("Source", "Master")]
    if not (prefixes or any(stored)):
        return None
    if "Fractional labelmap" in stored:
        raise Unreadable("it is a fractional labelmap; save it from 3D Slicer as a binary one")
    names: dict[tuple[int, int], str] = {}  # by layer and value
    for prefix in prefixes:
        value = notes.get(f"{prefix}_LabelValue")
        # Before version 4.11, each segment had a layer of its own, with any value but 0.
        layer = int(notes.get(f"{prefix}_Layer", 0 if value else prefix.removeprefix("Segment")))
        name = notes.get(f"{prefix}_Name", "").strip()
        if value and int(value) <= 0:  # the background, as some other programs list it
            continue
        if not 0 <= layer < layers or (layer, int(value or 0)) in names:
            # An empty segment has no voxels to tell it by. Its extent ends before it starts.
            extent = [int(end) for end in notes.get(f"{prefix}_Extent", "0 0").split()]
            if extent[0] <= extent[1]:
                raise ValueError(f"its segment {name!r} has no layer and value of its own")
            layer = layers + len(names)
        names[layer, int(value or 0)] = name
    values = [value for _, value in names]
    own = all(values) and len(set(values)) == len(values)
    numbers = values if own else range(1, len(values) + 1)
    return Segmentation(
        tuple(
            Segment(name or unnamed(number), number, *place)
            for (place, name), number in zip(names.items(), numbers, strict=True)
        )
    )
