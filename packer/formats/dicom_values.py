"""From a DICOM file's stored numbers to values in its modality's units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from packer.formats.interface import Doubt

if TYPE_CHECKING:
    from pydicom import Dataset

_PADDING = (
    "PixelPaddingValue", "PixelPaddingRangeLimit",
    "FloatPixelPaddingValue", "FloatPixelPaddingRangeLimit",
    "DoubleFloatPixelPaddingValue", "DoubleFloatPixelPaddingRangeLimit",
)  # fmt: skip
_IN_UNITS = ("PT", "NM", "RTDOSE")
_MAPPINGS = "RealWorldValueMappingSequence"


def _groups(file: Dataset, frame: int) -> list[Dataset]:
    per_frame = list(file.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1])
    return per_frame + list(file.get("SharedFunctionalGroupsSequence", []))


def attribute(file: Dataset, frame: int, group: str, key: str) -> Any:
    """Of a frame. An enhanced file keeps it in a per-frame or a shared functional group."""
    for holder in _groups(file, frame):
        for item in holder.get(group, []):
            if item.get(key) is not None:
                return item.get(key)
    return file.get(key)


def series_hash(uid: object) -> str:
    return xxhash.xxh3_64_hexdigest(str(uid).encode())


def is_ct(file: Dataset) -> bool:
    kind = getattr(file.get("SOPClassUID"), "name", "")
    return file.get("Modality") == "CT" or (not file.get("Modality") and "CT Image" in kind)


def _rescale(file: Dataset, frame: int) -> tuple[float, float]:
    keys = "RescaleSlope", "RescaleIntercept"
    slope, intercept = (attribute(file, frame, "PixelValueTransformationSequence", k) for k in keys)
    return float(slope or 1), float(intercept or 0)


def _mappings(file: Dataset, frame: int) -> set[tuple[float, float] | None]:
    """Each real-world mapping's slope and intercept; None for a table. CT stays in HU."""
    holders = [] if is_ct(file) else [*_groups(file, frame), file]
    items: Sequence[Dataset] = next(
        (holder.get(_MAPPINGS) for holder in holders if holder.get(_MAPPINGS)), []
    )
    lines = [(i.get("RealWorldValueSlope"), i.get("RealWorldValueIntercept")) for i in items]
    return {None if a is None else (float(a), float(b or 0)) for a, b in lines}


def line(file: Dataset, frame: int) -> tuple[float, float]:
    """The slope and intercept to apply: the rescale, or else whatever else gives units."""
    if (given := _rescale(file, frame)) != (1, 0):
        return given
    if file.get("DoseGridScaling"):
        return float(file.DoseGridScaling), 0
    mappings = _mappings(file, frame)
    return (mappings.pop() if len(mappings) == 1 else None) or given


def padding(file: Dataset) -> list[float]:
    """The ends of the padding range. Scanners often write a signed value as an unsigned one."""
    ends = [file.get(key) for key in _PADDING]
    ends = [int.from_bytes(e, "little") if isinstance(e, bytes) else e for e in ends]
    signed = file.get("PixelRepresentation") == 1
    return [e - 65536 if signed and e >= 32768 else e for e in ends if e is not None]


def doubts(file: Dataset, frames: int) -> Iterator[Doubt]:
    if any(
        mapping is None or not np.allclose(mapping, line(file, frame), rtol=1e-3, atol=0)
        for frame in range(frames)
        for mapping in _mappings(file, frame)
    ):
        yield Doubt("declared_unapplied", "a real-world value mapping")
    high, stored = file.get("HighBit"), file.get("BitsStored")
    if high and stored and high >= stored:
        yield Doubt("declared_unapplied", f"HighBit {high}; the lowest {stored} bits were read")
    if _is_mosaic(file):
        yield Doubt("dicom_mosaic", f"{file.Rows} x {file.Columns} pixels")


def _is_mosaic(file: Dataset) -> bool:
    """Siemens and UIH lay the slices of a volume side by side in one frame."""
    uih = str(file.get("Manufacturer")).startswith("UIH")
    words = ("MOSAIC", "GRID", "VFRAME") if uih else ("MOSAIC",)
    return any(word in (file.get("ImageType") or ()) for word in words)


def ends(file: Dataset) -> float | None:
    """See `Header.ends`. A value in units means the same however it is shown."""
    gray = file.PhotometricInterpretation.startswith("MONOCHROME") and file.get("BitsStored")
    if not gray or is_ct(file) or file.get("Modality") in _IN_UNITS:
        return None
    if table := file.get("ModalityLUTSequence"):
        return float(2 ** table[0].LUTDescriptor[2] - 1)
    slope, intercept = line(file, 0)
    stored = -1 if file.get("PixelRepresentation") else 2**file.BitsStored - 1
    return float(stored * slope + 2 * intercept)
