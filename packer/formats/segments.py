"""What DICOM SEG and 3D Slicer's files share: named segments, which lie in layers of voxels."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from packer.errors import Unreadable
from packer.files.locators import Locator
from packer.formats.dicom_values import series_hash
from packer.formats.interface import Header, Segment, Segmentation

# From a slice's number and the layers that are wanted, to those that it has, each as (H, W).
Layers = Callable[[int, Container[int]], Iterator[tuple[int, np.ndarray]]]

_MARK_BYTES = 4096
_REFERENCE_BYTES = 4 << 20  # a list of some 40,000 slices stands before the UID of their series
_MOST_SEGMENTS = 65_535  # as in DICOM
_MOST_OVERLAPS = 100_000  # pairs


class SegmentedFormat(Protocol):
    def layers(self, data: bytes, found: Segmentation) -> Layers: ...


def start_of(file: Locator, count: int = _MARK_BYTES) -> bytes:
    """Enough for `is_marked`; nothing if it cannot be read."""
    with suppress(Unreadable, OSError), file.open() as stream:
        return bytes(stream.read(count))
    return b""


def is_marked(data: bytes) -> bool:
    """Whether a file's first bytes say that it is a segmentation, which is quicker than a probe."""
    if data.startswith(b"NRRD"):
        return bool(re.search(rb"\nSegment(ation|\d+)_\w+:=", data[:_MARK_BYTES]))
    return bool(re.search(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.66\.[47](?!\d)", data[:512]))


def series_in(file: Locator) -> set[str]:
    """Each whole SeriesInstanceUID of a DICOM file that is too damaged to parse, as its hash."""
    uids = re.findall(rb"(?s)\x20\0\x0e\0.{4}([\d.]+)[^\d.]", start_of(file, _REFERENCE_BYTES))
    return {series_hash(uid.decode()) for uid in uids}


def unnamed(number: int) -> str:
    """What 3D Slicer calls a segment that nobody has named."""
    return f"Segment_{number}"


def labelled(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat places of the pixels that are not 0, and their values."""
    flat = plane.ravel()
    places = np.flatnonzero(flat if flat.dtype == bool else flat != 0)
    return places, flat[places]


def surveyed(header: Header, found: Segmentation, layers: Layers) -> Header:
    """With what only the voxels tell: values that have no segment, overlaps, and their box."""
    survey = _Survey(found, header.size)
    every = range(1 + max((one.layer for one in found.segments), default=0) + header.channels)
    for number in range(header.frames):
        if not survey.add(number, layers(number, every)):  # it was saved with another's header
            return replace(header, segmentation=None)
    highest = survey.highest
    fractions = not any(survey.levels <= {top} for top in (1, found.full))
    found = replace(
        found,
        segments=tuple(survey.segments),
        fractions=fractions,
        overlaps=() if fractions else survey.overlaps(),  # else the threshold decides
        box=(*survey.low.tolist(), *survey.high.tolist()) if highest else (),
    )
    highest = max(highest, *(one.number for one in found.segments), 0)
    dtype = "int16" if highest < 2**15 else "float32"
    return replace(header, segmentation=found, dtype=dtype, fits_uint8=highest <= 255)


class _Survey:
    def __init__(self, found: Segmentation, size: tuple[int, int]) -> None:
        self.segments, self.highest, self.levels = list(found.segments), 0, set[int]()
        self.low, self.high = np.full(3, np.iinfo(np.int64).max), np.zeros(3, np.int64)
        self._fractional, self._size = bool(found.full), size
        self._numbers = {one.number for one in found.segments}
        self._at = {(one.layer, one.value): at for at, one in enumerate(found.segments)}
        # Each set of segments that some voxel lies in, with a number for it
        self._sets: list[frozenset[int]] = [frozenset()]
        self._set_numbers = {self._sets[0]: 0}

    def add(self, number: int, layers: Iterator[tuple[int, np.ndarray]]) -> bool:
        """False if the values are no labels."""
        height, width = self._size
        sets = np.zeros(height * width, np.int64)
        for layer, plane in layers:
            places, values = labelled(plane)
            if not len(places):
                continue
            columns = places % width
            self.low = np.minimum(self.low, (number, places[0] // width, columns.min()))
            self.high = np.maximum(self.high, (number, places[-1] // width, columns.max()))
            distinct, which = _distinct(values)
            if not ((distinct > 0) & (distinct < 2**31) & (distinct == distinct // 1)).all():
                return False
            levels = distinct.astype(np.int64).tolist()
            self.highest = max(self.highest, levels[-1])
            if self._fractional:
                self.levels.update(levels)
            segments = [self._segment(layer, value) for value in levels]
            pairs, which = _distinct(sets[places] * len(levels) + which)
            joined = [
                self._joined(before, segments[at])
                for before, at in (divmod(pair, len(levels)) for pair in pairs.tolist())
            ]
            sets[places] = np.take(joined, which)
        return True

    def _segment(self, layer: int, value: int) -> int:
        """Its place in `segments`. A value that the header does not list becomes a segment."""
        at = self._at.get((layer, value), self._at.get((layer, 0)))
        if at is None:
            if (at := len(self.segments)) >= _MOST_SEGMENTS:
                raise Unreadable(f"it has over {_MOST_SEGMENTS:,} segments")
            number = max(self._numbers) + 1 if value in self._numbers else value
            self._at[layer, value] = at
            self._numbers.add(number)
            self.segments.append(Segment(unnamed(number), number, layer, value))
        return at

    def _joined(self, before: int, segment: int) -> int:
        both = self._sets[before] | {segment}
        if both not in self._set_numbers:
            self._set_numbers[both] = len(self._sets)
            self._sets.append(both)
        return self._set_numbers[both]

    def overlaps(self) -> tuple[tuple[int, int], ...]:
        pairs = set[tuple[int, int]]()
        for together in self._sets:
            pairs.update(combinations(sorted(together), 2))
            if len(pairs) > _MOST_OVERLAPS:
                raise Unreadable(f"over {_MOST_OVERLAPS:,} pairs of its segments overlap")
        return tuple(sorted(pairs))


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and which of them each is. Neighbours are mostly equal."""
    distinct = np.unique(values[np.r_[True, values[1:] != values[:-1]]])
    return distinct, distinct.searchsorted(values)


class Painter:
    """Gives the slices of one file as class indices. Where classes overlap, the higher is kept."""

    def __init__(
        self, layers: Layers, segments: Sequence[Segment], indices: Sequence[int], least: float
    ) -> None:
        """A segment whose index is 0 is left out. Fractions count from `least` up."""
        self._layers, self._least = layers, least
        self._indices: dict[int, dict[int, int]] = {}  # by layer and value
        for segment, index in zip(segments, indices, strict=True):
            if index:
                self._indices.setdefault(segment.layer, {})[segment.value] = index

    def paint(self, number: int, out: np.ndarray) -> set[tuple[int, int]]:
        """Onto a contiguous (H, W). Returns the pairs of classes that overlap there."""
        flat, overlaps = out.reshape(-1), set[tuple[int, int]]()
        for layer, plane in self._layers(number, self._indices):
            places, values = labelled(plane >= self._least if self._least > 1 else plane)
            if not len(places):
                continue
            by_value, (distinct, which) = self._indices[layer], _distinct(values)
            indices = [by_value.get(value, by_value.get(0, 0)) for value in distinct.tolist()]
            new, old = np.array(indices, out.dtype)[which], flat[places]
            overlaps |= {pair for pair in overlapping(old, new) if pair[0] != pair[1]}
            flat[places] = np.maximum(old, new)
        return overlaps


def overlapping(one: np.ndarray, other: np.ndarray) -> set[tuple[int, int]]:
    """The pairs of indices other than 0 that two masks have in one place."""
    both = np.logical_and(one, other)
    if not both.any():
        return set()
    pairs, _ = _distinct(one[both].astype(np.int64) << 32 | other[both].astype(np.int64))
    return {divmod(pair, 1 << 32) for pair in pairs.tolist()}
