"""Pictures as they lie in a pack. The part that a pass reads is first checked, and then decoded."""

import numpy as np

from reader.kernels import stages
from reader.kernels.jit import Array, call, helper, kernel, look_up, routine
from reader.kernels.pointers import address_of, bytes_of, fill_bytes, pointer, record
from reader.kernels.points import Point
from reader.kernels.records import Picture, Record
from reader.kernels.streaming import LINE
from reader.kernels.xxh3 import ROOM, SHORTEST, xxh3

_PICTURE, _DTYPES = Picture.dtype, len(stages.DTYPES)


class Unconfirmed(Exception):
    """A picture does not match its checksum, or is too short for `xxh3`. Python must look."""


class PixelFile(Record):
    """One field of one shard. `store/shards.py` fills it in, and `store/checks.py` explains it."""

    outer_offsets: int  # unused, like the next: all parts of a shard start with three addresses
    inner_offsets: int
    pixels: int
    block_height: int  # 0 if only Python can decode it
    block_width: int
    block_bytes: int
    checksums: int  # their address, or 0 if nothing is to be checked
    offsets: int  # of each row's first checksum, or 0 if each row has one
    piece_bytes: int
    marks: int
    first_mark: int
    first_piece_mark: int


class Window(Record):
    """The part of a stored picture that is about to be read. WINDOW_BYTES on, its pixels follow."""

    stages: int  # the address of the field's table
    left: int
    right: int
    top: int
    bottom: int
    front: int
    back: int


WINDOW_BYTES = 4 * LINE + ROOM  # itself, the `Picture` of its pixels, and room for the hash


@helper
def _is_marked(file: PixelFile, mark: int) -> bool:
    return pointer(file.marks, np.uint8)[mark >> 3] >> (mark & 7) & 1 != 0


@kernel("(i8[:, :, ::1], i8[::1], i8[::1], i8[:, ::1], i8, i8)")
def stored_pictures(
    files: Array, shard: Array, row: Array, extents: Array, channels: int, itemsize: int
) -> tuple[Array, int]:
    """A `Picture` for each row, and the bytes that the pixels of any one's `Window` may take."""
    pictures, room = np.empty(len(row), _PICTURE), 0
    fill_bytes(address_of(pictures), 0, len(row) * bytes_of(Picture))
    for i in range(len(row)):
        picture, file = pictures[i], record(address_of(files), shard[i], PixelFile)
        picture.address, picture.size = file.pixels + extents[i, 0], extents[i, 1]
        picture.depth, height = extents[i, 2] if extents.shape[1] == 5 else 1, extents[i, -2]
        picture.height, picture.width = picture.depth * height, extents[i, -1]
        picture.channels, picture.pixel, picture.row = channels, channels * itemsize, row[i]
        picture.stride, picture.block_height = picture.width * picture.pixel, file.block_height
        picture.slab, picture.seed = height * picture.stride, extents[i, 3]
        picture.unchecked = file.checksums != 0 and not _is_marked(file, file.first_mark + row[i])
        if file.block_height > 1:
            picture.stride = -(-picture.width // file.block_width) * file.block_bytes
            room = max(room, 4 * picture.size + LINE * (height + 4))
        picture.file = address_of(file) * (picture.unchecked or file.block_height > 1)
    return pictures, room


@routine
def fetched(source: Picture, window: Window, low: Point, high: Point) -> Picture:
    """A picture with a `file`, in a form whose pixels from `low` to `high` can be read."""
    window.left, window.right = _bounds(low.x, high.x, source.width)
    window.top, window.bottom = _bounds(low.y, high.y, source.height // source.depth)
    window.front, window.back = _bounds(low.z, high.z, source.depth)
    if source.unchecked:
        call(look_up(window.stages, stages.CHECK * _DTYPES), source, source, window)
    if source.block_height == 1:
        return source
    decoded = record(address_of(window) + LINE, 0, Picture)
    call(look_up(window.stages, stages.DECODE * _DTYPES), source, decoded, window)
    return decoded


@helper
def _bounds(low: float, high: float, limit: int) -> tuple[int, int]:
    """No less than `layers.bounds_of` gives."""
    first = min(max(int(np.floor(low + 1e-6)), 0), limit - 1)
    return first, max(min(int(np.ceil(high)), limit), first + 1)


def check(source: Picture, _: Picture, window: Window) -> None:
    """Compare the pieces that hold the window with their checksums, each only once."""
    file, first, stop = record(source.file, 0, PixelFile), source.row, source.row + 1
    room = address_of(window) + WINDOW_BYTES - ROOM
    if file.offsets:
        first, stop = pointer(file.offsets, np.int64)[first], pointer(file.offsets, np.int64)[stop]
    if stop - first == 1:
        _confirm(source, 0, source.size, first, file.first_mark + source.row, room)
        return
    size, top, bottom = file.piece_bytes, window.top, window.bottom - 1
    top, bottom = top // file.block_height, bottom // file.block_height + 1
    left = window.left // file.block_width * file.block_bytes
    right = -(-window.right // file.block_width) * file.block_bytes
    rows = 1 if source.stride > size else bottom - top  # between which no whole piece lies
    for z in range(window.front, window.back):
        for y in range(top, bottom, rows):
            start = z * source.slab + y * source.stride
            end = start + (rows - 1) * source.stride + right
            for piece in range((start + left) // size, (end - 1) // size + 1):
                count, number = min(size, source.size - piece * size), first + piece
                _confirm(source, piece * size, count, number, file.first_piece_mark + number, room)


@helper
def _confirm(source: Picture, start: int, size: int, number: int, mark: int, room: int) -> None:
    file = record(source.file, 0, PixelFile)
    if not _is_marked(file, mark):
        wanted = pointer(file.checksums, np.uint64)[number]
        if size < SHORTEST or xxh3(source.address + start, size, source.seed, room) != wanted:
            raise Unconfirmed
        pointer(file.marks, np.uint8)[mark >> 3] |= 1 << (mark & 7)
