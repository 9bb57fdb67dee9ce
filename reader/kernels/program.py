"""Runs each sample's list of stages, from its source picture to its place in the batch.

Some stages take a whole picture and leave the next in a scratch buffer. The others work on a band
of rows, and neighbouring ones all run on one band before the next is loaded.
"""

import numpy as np

from reader.kernels import records
from reader.kernels.jit import Array, call, helper, kernel
from reader.kernels.pointers import address_of, copy_bytes, fill_bytes, hold, record
from reader.kernels.records import BAND, NOTE_FLOATS, PICTURE, Band, Picture
from reader.kernels.streaming import AHEAD, LINE, prefetch_bytes
from reader.kernels.vectors import fence, prefetch

# A slot's role:
REPLACE = 0  # stage(picture, next picture, argument)
WRITE = 1  # stage(picture, output, argument)
LOAD = 2  # this and all that follow are stage(band, picture, argument); it fills the band
CHANGE = 3  # changes the band; its argument is a Change
KEEP = 4  # stores the band in the next picture; its argument is a Scaling
STORE = 5  # stores the band in the output

_BAND_PIXELS = 1024
_SAMPLES_AHEAD = 8
_PICTURE_BYTES, _BAND_BYTES = PICTURE.itemsize, BAND.itemsize


def room_for(slots: int, channels: int, widest: int) -> tuple[int, int]:
    """The bytes of one plane of a band, and those that `run` needs beside its two pictures."""
    plane = (max(widest, _BAND_PIXELS) // 16 + 3) * LINE
    return plane, (3 * plane + slots * NOTE_FLOATS * 4) * channels


@kernel(nogil=True)
def run(
    slots: Array, stages: Array, inputs: Array, outputs: Array, first: int, stop: int,
    scratch: Array, picture_bytes: int, plane: int,
) -> None:  # fmt: skip
    """Run `stages[:, i]` for samples first..stop.

    `scratch` holds two pictures of `picture_bytes`, and then what `room_for` asks for.
    """
    own = np.empty(2 * _PICTURE_BYTES + _BAND_BYTES, np.uint8)
    picture, spare = record(address_of(own), 0, PICTURE), record(address_of(own), 1, PICTURE)
    band, buffers = record(address_of(own) + 2 * _PICTURE_BYTES, 0, BAND), address_of(scratch)
    band.address, band.plane, band.channels = buffers + 2 * picture_bytes, plane, inputs[0].channels
    band.staging = band.address + plane * band.channels
    for i in range(first, stop):
        _warm(inputs, i, stop)
        copy_bytes(address_of(picture), address_of(inputs[i]), _PICTURE_BYTES)
        loaded = 0
        for slot in range(len(slots)):
            if not stages[slot, i]:
                continue
            role, argument = slots[slot].role, slots[slot].arguments + i * slots[slot].stride
            replaces = (role == REPLACE) | (role == KEEP)
            if replaces:
                pixel = (
                    record(argument, 0, records.SCALING).pixel if role == KEEP else picture.pixel
                )
                in_first = 0 <= picture.address - buffers < picture_bytes
                _like(picture, spare, buffers + picture_bytes * in_first, pixel)
            target = address_of(spare if replaces else outputs[i])
            if role <= WRITE:
                call(stages[slot, i], picture, target, argument)
            elif role == LOAD:
                loaded = slot
            elif role != CHANGE or record(argument, 0, records.CHANGE).measures:
                _bands(slots, stages, i, loaded, slot, band, picture, target)
            if replaces:
                copy_bytes(address_of(picture), target, _PICTURE_BYTES)
    fence()
    hold(own)


@helper
def _warm(inputs: Array, i: int, stop: int) -> None:
    """Ask early for the pages of small pictures, and for the start of the next large one."""
    later, following = inputs[min(i + _SAMPLES_AHEAD, stop - 1)], inputs[min(i + 1, stop - 1)]
    prefetch(later.address)
    prefetch(later.address + later.height * later.stride - 1)
    if following.height * following.stride > 4 * AHEAD:
        prefetch_bytes(following.address, AHEAD)


@helper
def _like(picture: Picture, spare: Picture, address: int, pixel: int) -> None:
    fill_bytes(address_of(spare), 0, _PICTURE_BYTES)
    spare.address, spare.height, spare.width = address, picture.height, picture.width
    spare.channels, spare.pixel, spare.stride = picture.channels, pixel, picture.width * pixel
    spare.depth, spare.slab = picture.depth, picture.height // picture.depth * spare.stride


@helper
def _bands(
    slots: Array,
    stages: Array,
    i: int,
    first: int,
    last: int,
    band: Band,
    picture: Picture,
    target: int,
) -> None:
    measures, note_bytes = slots[last].role == CHANGE, NOTE_FLOATS * 4 * band.channels
    notes = band.staging + 2 * band.plane * band.channels
    if measures:
        fill_bytes(notes + last * note_bytes, 0, note_bytes)
    rows = max(_BAND_PIXELS // picture.width, 1)
    for top in range(0, picture.height, rows):
        band.top, band.rows = top, min(rows, picture.height - top)
        band.count = band.rows * picture.width
        for slot in range(first, last + 1):
            if stages[slot, i]:
                band.notes, band.measuring = notes + slot * note_bytes, measures and slot == last
                other = target if slots[slot].role >= KEEP else address_of(picture)
                call(stages[slot, i], band, other, slots[slot].arguments + i * slots[slot].stride)


@kernel(nogil=True)
def run_each(stage: int, inputs: Array, outputs: Array, arguments: int, stride: int) -> None:
    """As `run`, where all samples have the same single stage. An input of no address is skipped."""
    for i in range(len(inputs)):
        _warm(inputs, i, len(inputs))
        if inputs[i].address:
            call(stage, inputs[i], outputs[i], arguments + i * stride)
    fence()
