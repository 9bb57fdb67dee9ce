"""One field of one sample: decoded, placed and measured, and ready to be written."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from packer import formats, text
from packer.errors import Unreadable
from packer.files.locators import Locator
from packer.findings import Note
from packer.formats import axes, pillow_rgb
from packer.formats.interface import VIDEO, Frames, Header
from packer.output.catalog import Measures, Noted
from packer.output.moments import Moments
from packer.planning.field_plan import FieldPlan
from packer.sources.segmented import MaskSlice
from packer.sources.source import SourcePicture, open_unchanged, read_unchanged
from packer.sources.volume import Volume
from packer.tasks import pixels, voxels, zscores
from packer.tasks.class_indices import pixel_counts
from packer.tasks.segments import SliceMaker
from reader.errors import PackError
from reader.format import checksums, codecs

_BETWEEN_BEATS = 256  # frames


class Prepared(NamedTuple):
    measures: Measures
    pixels: np.ndarray
    source: int  # a hash of the pixels as decoded
    file: bytes | None = None  # the source's bytes, if they can be stored as they are
    copied: bool = False  # its pixels come from an earlier shard


class Copied(NamedTuple):
    """A picture as an earlier shard holds it."""

    measures: Measures
    columns: dict[str, Any]  # see `Entry.index`
    stored: np.ndarray | None = None  # None if only its measures were asked for


class Decoder:
    """Keeps its last file, since the slices of a volume and the frames of a video come
    one after another."""

    def __init__(self, plan: FieldPlan) -> None:
        self._plan = plan
        self._header: Header | None = None
        self._data = b""
        self._frames: Frames
        self._reached = 0  # its frame that was asked for last
        self._file_notes: list[Noted] = []
        self._mask_slices = SliceMaker(plan)

    def __call__(self, picture: SourcePicture, opening: Callable[[str], None]) -> Prepared:
        """`opening` hears of each file before it is read."""
        plan, header = self._plan, picture.header
        if isinstance(picture, Volume):
            whole, source, noted = voxels.prepare(picture, plan, opening)
            return Prepared(measures_of(whole, plan, noted, []), whole, source)
        opening(picture.location)
        notes: list[Noted] = []
        if isinstance(picture, MaskSlice):
            decoded = self._mask_slices(picture, opening, _into(notes))
        elif isinstance(picture.content, np.ndarray):
            decoded = picture.content
        else:
            decoded = self._frame(picture.content, header, picture.frame, opening)
        valid, placement = pixels.prepare(decoded, picture, plan, _into(notes))
        if decoded.dtype == np.float64:  # as scans are decoded, whatever they hold
            decoded = decoded.astype(picture.header.dtype)
        measures = measures_of(valid, plan, notes, self._file_notes)
        whole = pixels.padded(valid, placement.size, plan)
        if whole is not valid:
            measures.range = min(measures.range[0], 0.0), max(measures.range[1], 0.0)
        untouched = placement.original == placement.scaled == placement.size
        as_is = untouched and self._readable_as_is(picture, whole)
        return Prepared(measures, whole, hash_of(decoded), self._data if as_is else None)

    def _frame(
        self, file: Locator, header: Header, number: int, opening: Callable[[str], None]
    ) -> np.ndarray:
        if header != self._header or header.frames < 2:
            self._header, self._file_notes, self._reached = None, [], 0
            self._frames, self._header = self._opened(file, header), header
        if header.format == VIDEO:  # on the long way to a frame, the task must not seem stuck
            for passed in range(self._reached, number, _BETWEEN_BEATS)[1:]:
                self._frames(passed)
                opening(file.location)
            self._reached = number
        return axes.picture(self._frames, header, number)

    def _opened(self, file: Locator, header: Header) -> Frames:
        request = self._plan.request
        if header.format == VIDEO:
            open = partial(open_unchanged, file, header.hash)
            return formats.video_module().VideoFrames(open, header, request)
        self._data = read_unchanged(file, header.hash)
        decode = pillow_rgb.decode if header.format == pillow_rgb.FORMAT else formats.decode
        return axes.resliced(decode(self._data, request, _into(self._file_notes)), header)

    def _readable_as_is(self, picture: SourcePicture, pixels: np.ndarray) -> bool:
        header, plan = picture.header, self._plan
        if header.format == pillow_rgb.FORMAT and plan.codec.file_format:  # never encoded anew
            if not np.array_equal(self._as_read(header), pixels):
                raise Unreadable("the reader would not give Pillow's values")
            return True
        unchanged = picture.orientation == 1 and header.channels <= plan.channels
        fits = header.format == plan.codec.file_format and unchanged
        return fits and bool(self._as_read(header).size)

    def _as_read(self, header: Header) -> np.ndarray:
        """Empty if the reader's decoder refuses it, which takes fewer kinds than the build's."""
        data = np.frombuffer(self._data, np.uint8)
        try:
            return codecs.decode(data, self._plan.field(), *header.size)
        except PackError:
            return np.empty(0)


def _into(notes: list[Noted]) -> Note:
    return lambda code, detail="": notes.append(Noted(code, text.storable(detail)))


def measures_of(
    valid: np.ndarray, plan: FieldPlan, notes: list[Noted], file_notes: list[Noted]
) -> Measures:
    """Of an (H, W, C) picture without its padding, or of a (D, H, W, C) volume."""
    moments = sum(map(Moments.of, valid), Moments()) if plan.volume else Moments.of(valid)
    if plan.kind == "image" and moments.flat:
        notes = [*notes, Noted("blank", "")]
    count = voxels.voxel_counts if plan.volume else pixel_counts
    counts = dict(count(valid)) if plan.classes else {}
    zscore = zscores.of_volume(valid, plan.percentiles) if plan.zscore == "volume" else None
    return Measures(moments, (moments.low, moments.high), counts, zscore, notes, file_notes)


def hash_of(pixels: np.ndarray) -> int:
    return checksums.checksum(np.ascontiguousarray(pixels), pixels.shape)
