"""DICOM SEG. A frame holds one segment of one slice, or as a label map all of them.

A slice here is a place at which the file has frames. It may have none for the empty ones.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np
import pydicom.encaps
import pydicom.pixels
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from packer.errors import Unreadable
from packer.formats import dicom_values, segments
from packer.formats.dicom_values import attribute
from packer.formats.interface import BY_VALUES, Frames, Header, Segment, Segmentation

_SAME_PLACE = 0.05  # of a pixel
_Plane = tuple[float, ...]  # see `Header.planes`


def is_one(file: Dataset) -> bool:
    return "SegmentSequence" in file or file.get("Modality") == "SEG"


def _is_label_map(file: Dataset) -> bool:
    return bool(file.get("SegmentationType") == "LABELMAP")


def probe(file: Dataset, planes: Sequence[_Plane]) -> Header:
    """`planes` are the frames'."""
    listed = _segments(file)
    slices, placed = _slices(file, planes)
    layers = [0] * len(planes) if _is_label_map(file) else _numbers(file, listed, len(planes))
    normal = np.cross(placed[0][6:], placed[0][3:6]) if placed else np.ones(3)
    series = (one.get("SeriesInstanceUID") for one in file.get("ReferencedSeriesSequence", []))
    keys = "SpacingBetweenSlices", "SliceThickness"
    spacing, thickness = (attribute(file, 0, "PixelMeasuresSequence", key) for key in keys)
    fractional = file.get("SegmentationType") == "FRACTIONAL"
    found = Segmentation(
        listed,
        series=tuple(map(dicom_values.series_hash, filter(None, series))),
        spacing=abs(float(spacing or 0)),
        thickness=abs(float(thickness or 0)),
        frames=np.array([slices, layers], "<i4").T.tobytes(),
        full=int(file.get("MaximumFractionalValue") or 255) if fractional else 0,
    )
    return Header(
        "dicom", (file.Rows, file.Columns), 1, BY_VALUES, frames=len(placed) or 1, measured=True,
        positions=tuple(float(normal @ plane[:3] / np.linalg.norm(normal)) for plane in placed),
        planes=placed, segmentation=found,
    )  # fmt: skip


def _segments(file: Dataset) -> tuple[Segment, ...]:
    found = {}
    for item in file.SegmentSequence:
        number = int(item.SegmentNumber)
        kinds = [
            kind.get("CodeMeaning") for kind in item.get("SegmentedPropertyTypeCodeSequence", [])
        ]
        names = map(_text, (item.get("SegmentLabel"), item.get("SegmentDescription"), *kinds))
        name = next(filter(None, names), segments.unnamed(number))
        if number in found:
            raise ValueError(f"it lists segment {number} twice")
        if not _is_label_map(file):
            found[number] = Segment(name, number, layer=number, value=0)
        elif number:
            background = number == file.get("PixelPaddingValue")
            found[number] = Segment("background" if background else name, number, 0, number)
    return tuple(found.values())


def _text(value: Any) -> str:
    """pydicom splits a text at each backslash."""
    return (value if isinstance(value, str) else "\\".join(value or ())).strip()


def _numbers(file: Dataset, listed: Sequence[Segment], count: int) -> list[int]:
    """Each frame's segment."""
    known = {one.number for one in listed}
    keys = "SegmentIdentificationSequence", "ReferencedSegmentNumber"
    numbers = [attribute(file, frame, *keys) for frame in range(count)]
    if len(known) == 1:
        numbers = [min(known) if number is None else number for number in numbers]
    for frame, number in enumerate(numbers, 1):
        if number not in known:
            raise ValueError(f"frame {frame} is of no segment that it lists")
    return numbers


def _slices(file: Dataset, planes: Sequence[_Plane]) -> tuple[list[int], tuple[_Plane, ...]]:
    """Each frame's slice, and the slices' planes in ascending order along their normal."""
    if not all(planes):  # it was drawn on one picture, such as an X-ray
        if len(planes) > (1 if _is_label_map(file) else len(file.SegmentSequence)) or (
            len({_source(file, frame) for frame in range(len(planes))}) > 1
        ):
            raise Unreadable("its frames do not say where they lie; save it as a label volume")
        return [0] * len(planes), ()
    array = np.reshape(planes, (-1, 3, 3))
    origins, (down, right) = array[:, 0], array[0, 1:]
    normal, tolerance = (
        np.cross(right, down),
        _SAME_PLACE * np.linalg.norm([down, right], axis=1).min(),
    )
    if not (np.isfinite(array).all() and normal.any()):
        raise Unreadable("its spacing or directions are zero or no numbers; correct its header")
    if np.abs(array[:, 1:] - array[0, 1:]).max() * max(file.Rows, file.Columns) > 5 * tolerance:
        raise Unreadable("its frames differ in direction or pixel size; save one scan's segments")
    heights = origins @ normal / np.linalg.norm(normal)
    order = heights.argsort(kind="stable")
    starts = np.diff(heights[order], prepend=-np.inf) > tolerance
    slices, firsts = np.empty(len(planes), int), order[starts]
    slices[order] = starts.cumsum() - 1
    if np.abs(origins - origins[firsts[slices]]).max() > 5 * tolerance:
        raise Unreadable("the frames of one slice are shifted against one another; resample it")
    return slices.tolist(), tuple(planes[frame] for frame in firsts)


def _source(file: Dataset, frame: int) -> tuple[str, ...]:
    """The pictures that a frame was drawn on."""
    images = attribute(file, frame, "DerivationImageSequence", "SourceImageSequence") or []
    keys = "ReferencedSOPInstanceUID", "ReferencedFrameNumber"
    return tuple(str(image.get(key)) for image in images for key in keys)


def layers(file: Dataset, data: bytes, plugin: str, found: Segmentation) -> segments.Layers:
    table = np.frombuffer(found.frames, "<i4").reshape(-1, 2).tolist()
    read = _reader(file, data, plugin, len(table))
    of_slice = defaultdict(list)
    for frame, (number, layer) in enumerate(table):
        of_slice[number].append((layer, frame))

    def of(number: int, wanted: Container[int]) -> Iterator[tuple[int, np.ndarray]]:
        return ((layer, read(frame)) for layer, frame in of_slice[number] if layer in wanted)

    return of


def frames(file: Dataset, data: bytes, plugin: str, header: Header) -> Frames:
    """Each segment as its number, or as its fractions."""
    assert header.segmentation
    of = layers(file, data, plugin, header.segmentation)
    every, fractional = range(1 << 16), header.segmentation.full

    def frame(number: int) -> np.ndarray:
        values = np.zeros(header.size)
        for layer, plane in of(number, every):
            np.maximum(values, plane * float(1 if fractional else layer or 1), out=values)
        return values

    return frame


def _reader(file: Dataset, data: bytes, plugin: str, count: int) -> Callable[[int], np.ndarray]:
    """One frame at a time, since all together can be a hundred times the scan's size."""
    syntax, size = file.file_meta.TransferSyntaxUID, (file.Rows, file.Columns)
    if syntax.is_encapsulated:
        packed = list(pydicom.encaps.generate_frames(file.PixelData, number_of_frames=count))
        if len(packed) != count:
            raise ValueError(f"it has {len(packed):,} frames, not {count:,}")
        options = pydicom.pixels.as_pixel_options(file, number_of_frames=1)
        options |= {"bits_allocated": max(file.BitsAllocated, 8), "decoding_plugin": plugin}
        options.pop("extended_offsets", None)
        decoder = pydicom.pixels.get_decoder(syntax)
        return lambda n: decoder.as_array(pydicom.encaps.encapsulate([packed[n]]), **options)[0]
    stored, pixels = _stored(file, data), file.Rows * file.Columns
    if len(stored) * 8 < count * pixels * file.BitsAllocated:
        raise ValueError("its pixels end early")
    if file.BitsAllocated > 1:
        dtype = f"{'<' if syntax.is_little_endian else '>'}u{file.BitsAllocated // 8}"
        return np.frombuffer(stored, dtype, count * pixels).reshape(count, *size).__getitem__
    step = _bits_of_a_frame(len(stored), count, pixels)

    def unpacked(number: int) -> np.ndarray:
        """pydicom 3.0.1 misreads a frame that starts within a byte."""
        start, skip = divmod(number * step, 8)
        part = np.frombuffer(stored[start : start + (skip + pixels + 7) // 8], np.uint8)
        return np.unpackbits(part, bitorder="little")[skip : skip + pixels].reshape(size).view(bool)

    return unpacked


def _stored(file: Dataset, data: bytes) -> memoryview:
    """The pixels' bytes, where they lie in the file's if pydicom has not read them."""
    element = file.get_item("PixelData", keep_deferred=True)
    if element is None:
        raise ValueError("it ends before its pixels")
    if isinstance(element, RawDataElement):
        if element.length == 0xFFFFFFFF:
            raise ValueError("its pixels are in fragments, though they are not compressed")
        if element.value is None and not file.file_meta.TransferSyntaxUID.is_deflated:
            return memoryview(data)[element.value_tell :][: element.length]
    return memoryview(file.PixelData)


def _bits_of_a_frame(length: int, count: int, pixels: int) -> int:
    """The standard leaves no room between frames. Early dcmqi began each on a new byte."""
    for bits in (pixels, -(-pixels // 8) * 8):
        if 0 <= length - -(-count * bits // 8) <= 1:
            return bits
    if pixels % 8 and count > 1:
        raise ValueError("its frames are padded in an unknown way")
    return pixels
