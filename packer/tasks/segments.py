"""From the segmentations of a case to its class indices."""

from collections.abc import Callable

import numpy as np

from packer import formats, text
from packer.findings import Note, ignore
from packer.formats.segments import Painter, overlapping
from packer.geometry.regridding import regridded
from packer.planning.field_plan import FieldPlan
from packer.sources.segmented import EMPTY, MaskSlice, Segmented
from packer.sources.source import read_unchanged


class SegmentReader:
    """Reads the slices of one file. It opens the file at the first that is not empty."""

    def __init__(self, file: Segmented, opening: Callable[[str], None]) -> None:
        self._file, self.opening = file, opening
        self._painter: Painter | None = None

    def __call__(self, frame: int, note: Note) -> np.ndarray:
        file, found = self._file, self._file.segmentation
        plane = np.zeros(file.header.size, file.header.dtype)
        if frame == EMPTY:
            return plane
        assert not isinstance(file.content, np.ndarray)
        if not self._painter:
            self.opening(file.location)
            layers = formats.layers(read_unchanged(file.content, file.header.hash), found)
            self._painter = Painter(layers, found.segments, file.indices, file.least)
        overlaps = self._painter.paint(frame, plane)
        if overlaps and found.fractions:  # the header has told of all others
            note("segments_overlap", " and ".join(file.names_of(n)[0] for n in min(overlaps)))
        return plane


class Merger:
    """Lays a case's files over one another. Where classes overlap, the higher is kept."""

    def __init__(self, plan: FieldPlan, note: Note) -> None:
        self._note = ignore if plan.threshold is not None else note  # all are one class then
        self._files: list[Segmented] = []

    def add(self, mask: np.ndarray, more: np.ndarray, file: Segmented) -> None:
        """Both have slices along their first axis."""
        overlaps = set[tuple[int, int]]()
        for plane, new in zip(mask, more, strict=True):
            if new.any():
                overlaps |= overlapping(plane, new)
                np.maximum(plane, new, out=plane)
        for old, new in sorted(overlaps):
            name = _name(new, [file])
            if old == new:
                earlier = [one for one in self._files if one.names_of(old)] or self._files
                others = text.some([one.name for one in earlier], 3, " or ")
                self._note("segments_repeated", f"{name}, in {others} and in {file.name}")
            else:
                self._note("segments_overlap", f"{_name(old, self._files)} and {name}")
        self._files.append(file)


def _name(index: int, files: list[Segmented]) -> str:
    """After a `map`, it may be no segment's index."""
    return next((name for file in files for name in file.names_of(index)), f"class {index}")


class SliceMaker:
    """Keeps a case's files open, and what it last read of each, as slices come in order."""

    def __init__(self, plan: FieldPlan) -> None:
        self._plan = plan
        self._case: object = None
        self._readers: dict[object, SegmentReader] = {}
        self._last: dict[object, tuple[tuple[int, ...], np.ndarray, dict[str, str]]] = {}

    def __call__(self, mask: MaskSlice, opening: Callable[[str], None], note: Note) -> np.ndarray:
        if mask.content != self._case:
            self._case, self._readers, self._last = mask.content, {}, {}
        result = np.zeros((1, *mask.header.size, 1), mask.header.dtype)
        notes: dict[str, str] = {}
        merger = Merger(self._plan, once(notes))
        for file, frames, matrix, depths in mask.parts:
            key = file.identity
            if key not in self._last or self._last[key][0] != frames:
                reader = self._readers.setdefault(key, SegmentReader(file, opening))
                reader.opening, noted = opening, dict[str, str]()
                voxels = np.empty((len(frames), *file.header.size, 1), result.dtype)
                for plane, frame in zip(voxels, frames, strict=True):
                    plane[..., 0] = reader(frame, once(noted))
                self._last[key] = frames, voxels, noted
            _, voxels, noted = self._last[key]
            notes.update(noted)
            merger.add(result, regridded(voxels, matrix, result.shape[:3], True, 0, depths), file)
        for code, detail in notes.items():
            note(code, detail)
        return np.asarray(result[0])


def once(notes: dict[str, str]) -> Note:
    """Keeps the first detail of each code."""

    def note(code: str, detail: str = "") -> None:
        notes.setdefault(code, detail)

    return note
