"""DICOM segmentations. Their frames are read as slices, which is right for only some of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from packer.formats.dicom_values import attribute
from packer.formats.interface import Doubt

if TYPE_CHECKING:
    from pydicom import Dataset

_GAP = 1.5  # times the slices' spacing


def _numbers(file: Dataset, frames: int) -> set[int]:
    """Of the segments that have frames to themselves."""
    key = "SegmentIdentificationSequence", "ReferencedSegmentNumber"
    return {attribute(file, frame, *key) for frame in range(frames)} - {None}


def segments(file: Dataset, frames: int) -> tuple[tuple[str, int], ...]:
    """See `Header.segments`. Only a label map stores its segments' numbers."""
    names = {s.get("SegmentNumber"): s.get("SegmentLabel") for s in file.get("SegmentSequence", [])}
    if file.get("SegmentationType") == "LABELMAP":
        return tuple((str(name), int(number)) for number, name in names.items() if name and number)
    used = _numbers(file, frames) if names else set()
    return tuple((str(names[number]), 1) for number in used if len(used) == 1 and names.get(number))


def doubts(file: Dataset, positions: Sequence[float | None]) -> Iterator[Doubt]:
    if (count := len(_numbers(file, len(positions)))) > 1:
        yield Doubt("segments_merged", f"{count} segments")
    elif "SegmentSequence" in file and len(positions) > 1 and None not in positions:
        steps = np.diff(np.sort(np.array(positions, float)))
        keys = "SpacingBetweenSlices", "SliceThickness"
        said = next(filter(None, (attribute(file, 0, "PixelMeasuresSequence", k) for k in keys)), 0)
        usual = min(abs(float(said)) or np.inf, steps.min())
        if steps.max() > _GAP * usual > 0:
            yield Doubt("segment_gap", f"frames {steps.max():.3g} mm apart, not {usual:.3g}")
    if file.get("SegmentationType") == "FRACTIONAL":
        yield Doubt("segment_fractional", f"values up to {file.get('MaximumFractionalValue')}")
