"""One field of one sample: decoded, placed and measured, and ready to be written."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xxhash

from packer import formats
from packer.findings import Note
from packer.formats import axes
from packer.formats.interface import Frames, Header
from packer.output.moments import Moments
from packer.planning.field_plan import FieldPlan
from packer.sources.source import Picture, read_unchanged
from packer.sources.volume import Volume
from packer.tasks import pixels, voxels, zscores
from packer.tasks.class_indices import pixel_counts
from reader.errors import PackError
from reader.format import codecs


class Prepared(NamedTuple):
    pixels: np.ndarray
    moments: Moments
    range: tuple[float, float]
    source: int  # a hash of the pixels as decoded
    jpeg: bytes | None  # the source's own bytes, if they can be stored as they are
    class_counts: dict[int, int]  # a mask's pixels, if its classes have names
    zscore: list[list[float]] | None = None  # see `zscores.of_volume`


class Decoder:
    """Keeps its last file, since the slices of a volume come one after another."""

    def __init__(self, plan: FieldPlan) -> None:
        self._plan = plan
        self._header: Header | None = None
        self._data = b""
        self._frames: Frames

    def __call__(self, picture: Picture, note: Note, opening: Callable[[str], None]) -> Prepared:
        """`opening` hears of each file before it is read."""
        plan, header = self._plan, picture.header
        if isinstance(picture, Volume):
            return _prepared_volume(picture, plan, note, opening)
        opening(picture.location)
        if isinstance(picture.content, np.ndarray):
            decoded = picture.content
        else:
            if header != self._header or header.frames < 2:
                self._header, self._data = None, read_unchanged(picture.content, header.hash)
                frames = formats.decode(self._data, plan.request, note)
                self._frames, self._header = axes.resliced(frames, header), header
            decoded = axes.picture(self._frames, header, picture.frame)
        valid, placement = pixels.prepare(decoded, picture, plan, note)
        if decoded.dtype == np.float64:  # as scans are decoded, whatever they hold
            decoded = decoded.astype(picture.header.dtype)
        moments = Moments.of(valid)
        if plan.kind == "image" and moments.flat:
            note("blank")
        whole = pixels.padded(valid, placement.size, plan)
        ends = (moments.low, moments.high)
        ends = ends if whole is valid else (min(ends[0], 0), max(ends[1], 0))
        untouched = placement.original == placement.scaled == placement.size
        own = plan.storage == "jpeg" and untouched and self._readable_as_is(picture)
        jpeg, counts = self._data if own else None, pixel_counts(valid) if plan.classes else {}
        return Prepared(whole, moments, ends, hash_of(decoded), jpeg, counts)

    def _readable_as_is(self, picture: Picture) -> bool:
        header, channels = picture.header, self._plan.channels
        if header.format != "jpeg" or picture.orientation != 1 or header.channels > channels:
            return False
        try:  # the reader's decoder takes fewer kinds of JPEG than the build's
            codecs.decode(np.frombuffer(self._data, np.uint8), self._plan.field(), *header.size)
        except PackError:
            return False
        return True


def _prepared_volume(
    volume: Volume, plan: FieldPlan, note: Note, opening: Callable[[str], None]
) -> Prepared:
    whole, source = voxels.prepare(volume, plan, note, opening)
    moments = sum(map(Moments.of, whole), Moments())
    if plan.kind == "image" and moments.flat:
        note("blank")
    counts = voxels.voxel_counts(whole) if plan.classes else {}
    own = zscores.of_volume(whole, plan.percentiles) if plan.zscore == "volume" else None
    return Prepared(whole, moments, (moments.low, moments.high), source, None, counts, own)


def hash_of(pixels: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data, seed=pixels.shape[1])
