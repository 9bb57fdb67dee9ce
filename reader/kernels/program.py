"""Runs each sample's passes, from its source picture to its place in the batch.

Some stages take a whole picture and leave the next in a scratch buffer. The others work on a band
of rows, and neighbouring ones all run on one band before the next is loaded.
"""

import numpy as np

from reader.kernels import records, stages
from reader.kernels.jit import Array, call, helper, kernel, look_up, routine
from reader.kernels.planner.passes import Folding
from reader.kernels.pointers import address_of, bytes_of, copy_bytes, fill_bytes, hold, record
from reader.kernels.points import Point
from reader.kernels.records import (
    NOTE_FLOATS,
    Band,
    Change,
    Constants,
    Kernel,
    Layer,
    Painting,
    Pass,
    Picture,
    Record,
    Snapshot,
)
from reader.kernels.stages import ITEMSIZES
from reader.kernels.stored import Window, fetched
from reader.kernels.streaming import AHEAD, LINE, prefetch_bytes
from reader.kernels.vectors import fence, prefetch

_BAND_PIXELS = 1024
_SAMPLES_AHEAD = 8
_WORDS = 64  # for two Pictures, a Band and a Constants. Each sample's next pass follows
_DTYPES = len(stages.DTYPES)


class Running(Record):
    """One pixel field of one batch."""

    foldings: int  # the address of the planner's, or 0 if there are no passes
    rounds: int  # how often all samples wait for one another
    element: int  # the dtype of the stored pictures
    volume: bool
    stages: int  # the address of its table
    fills: int  # of each step's fill for each dtype, in 8 bytes a channel
    steps: int
    constants: int  # of the normalization, and the bytes from one sample's to the next
    stride: int
    log: bool
    scratch: int  # the address of two pictures of `picture_bytes`, and then of `room_for` a band
    picture_bytes: int
    plane: int
    shared: int  # the address of the room for the pictures that samples share
    window: int  # of the room for a `stored.Window` and its pixels


def room_for(measures: int, channels: int, widest: int) -> tuple[int, int]:
    """The bytes of one plane of a band, and those that `run` needs beside its two pictures."""
    plane = (max(widest, _BAND_PIXELS) // 16 + 3) * LINE
    return plane, (3 * plane + (measures + 1) * NOTE_FLOATS * 4) * channels


@kernel(nogil=True)
def run(members: bytes, inputs: Array, outputs: Array, first: int, stop: int) -> None:
    """Do the samples first..stop of a `Running`, from and to their `Picture` records."""
    job, memory = record(address_of(members), 0, Running), np.empty(_WORDS + stop - first, np.int64)
    picture, spare = record(address_of(memory), 0, Picture), record(address_of(memory), 1, Picture)
    band = record(address_of(memory) + 2 * bytes_of(Picture), 0, Band)
    scaling = record(address_of(band) + bytes_of(Band), 0, Constants)
    window = record(job.window, 0, Window)
    window.stages = job.stages
    channels, shared = inputs[0].channels, address_of(inputs)
    band.address, band.plane, band.channels = (
        job.scratch + 2 * job.picture_bytes,
        job.plane,
        channels,
    )
    band.staging = band.address + job.plane * channels
    for turn in range(job.rounds + 1):
        sources = shared
        for i in range(first, stop):
            _warm(sources, i, stop)
            copy_bytes(address_of(picture), sources + i * bytes_of(Picture), bytes_of(Picture))
            at = record(job.foldings, i, Folding).first if job.foldings else 0
            at, changes = memory[_WORDS + i - first] if turn else at, 0
            if picture.file and not (at and record(at, 0, Pass).stage == stages.PAINT):
                whole = Point(picture.width, picture.height, picture.depth)
                ready = fetched(picture, window, Point(0, 0, 0), whole)
                if picture.block_height > 1:
                    copy_bytes(address_of(picture), address_of(ready), bytes_of(Picture))
            dtype = record(at, 0, Pass).element if turn and at else job.element
            while at and record(at, 0, Pass).role != records.SNAPSHOT:
                one = record(at, 0, Pass)
                _link(job, one, sources, channels)
                if one.role == records.CHANGE:
                    changes = changes or at
                    if record(one.argument, 0, Change).measures:
                        _bands(job, changes, at, dtype, band, picture, 0, picture, scaling)
                else:
                    in_first = 0 <= picture.address - job.scratch < job.picture_bytes
                    pixel = ITEMSIZES[one.element] * channels
                    _like(picture, spare, job.scratch + job.picture_bytes * in_first, pixel)
                    if one.role == records.KEEP:
                        scaling.constants = _stage(job, stages.KEPT, one.element)
                        _bands(job, changes, 0, dtype, band, picture, one.address, spare, scaling)
                    else:
                        call(one.address, picture, spare, one.argument)
                    copy_bytes(address_of(picture), address_of(spare), bytes_of(Picture))
                    changes, dtype = 0, one.element
                at = one.next
            if at:
                snapshot = record(record(at, 0, Pass).argument, 0, Snapshot)
                record(snapshot.picture, 0, Picture).address = job.shared + snapshot.offset
                call(_stage(job, stages.COPY, dtype), picture, snapshot.picture, scaling)
                shared = snapshot.picture - i * bytes_of(Picture)
                memory[_WORDS + i - first] = record(at, 0, Pass).next
                continue
            dtype = record(job.foldings, i, Folding).element if job.foldings else dtype
            output, scaling.constants = (
                outputs[i],
                job.constants + i * job.stride,
            )
            direct = stages.NO_STAGE if changes else _stage(job, stages.DIRECT, dtype)
            if direct == stages.NO_STAGE:
                store = _stage(job, stages.STORE, 0)
                _bands(job, changes, -1, dtype, band, picture, store, output, scaling)
            else:
                call(direct, picture, output, scaling)
    fence()
    hold(memory)
    hold(members)


@helper
def _stage(job: Running, number: int, dtype: int) -> int:
    return look_up(job.stages, number * _DTYPES + dtype)


@helper
def _link(job: Running, one: Pass, sources: int, channels: int) -> None:
    """Give a pass the addresses that the planner cannot know."""
    one.address = _stage(job, one.stage, one.element)
    if one.role == records.CHANGE:
        change = record(one.argument, 0, Change)
        if change.theirs:
            change.partner = sources + change.sample * bytes_of(Picture)
            change.stage = _stage(job, stages.LOAD, change.theirs)
        elif change.measures and job.volume and channels > 1:
            change.stage, one.address = one.address, _stage(job, stages.EACH_CHANNEL, 0)
    elif one.stage == stages.PAINT:
        painting = record(one.argument, 0, Painting)
        painting.inputs, painting.window, address = sources, job.window, painting.layers
        while address:
            layer = record(address, 0, Layer)
            layer.stage = _stage(job, stages.PAINTERS + layer.painter, one.element)
            layer.fill = job.fills + (one.element * job.steps + layer.step) * 8 * channels
            address = layer.above
    elif one.role == records.REPLACE:
        record(one.argument, 0, Kernel).stage = _stage(job, stages.FILTER, one.element)


@helper
def _warm(inputs: int, i: int, stop: int) -> None:
    """Ask early for the pages of small pictures, and for the start of the next large one."""
    later = record(inputs, min(i + _SAMPLES_AHEAD, stop - 1), Picture)
    following = record(inputs, min(i + 1, stop - 1), Picture)
    prefetch(later.address)
    prefetch(later.address + later.size - 1)
    if following.size > 4 * AHEAD:
        prefetch_bytes(following.address, AHEAD)


@helper
def _like(picture: Picture, spare: Picture, address: int, pixel: int) -> None:
    fill_bytes(address_of(spare), 0, bytes_of(Picture))
    spare.address, spare.height, spare.width = address, picture.height, picture.width
    spare.channels, spare.pixel, spare.stride = picture.channels, pixel, picture.width * pixel
    spare.depth, spare.slab = picture.depth, picture.height // picture.depth * spare.stride


@routine
def _bands(
    job: Running, first: int, last: int, dtype: int, band: Band, picture: Picture, store: int,
    target: Picture, scaling: Constants,
) -> None:  # fmt: skip
    """Load each band, and run the changes from `first` on.

    If `last` is one of them, it only measures. Otherwise the band is stored; with -1, in the batch.
    """
    load, note_bytes = _stage(job, stages.LOAD, dtype), NOTE_FLOATS * 4 * band.channels
    log = _stage(job, stages.LOG, 0) if job.log and last < 0 else 0
    rows = max(_BAND_PIXELS // picture.width, 1)
    for top in range(0, picture.height, rows):
        band.top, band.rows = top, min(rows, picture.height - top)
        band.count, band.notes = (
            band.rows * picture.width,
            band.staging + 2 * band.plane * band.channels,
        )
        call(load, band, picture, scaling)
        at, band.measuring = first, False
        while at and record(at, 0, Pass).role == records.CHANGE and not band.measuring:
            one, band.measuring = record(at, 0, Pass), at == last
            if band.measuring and not top:
                fill_bytes(band.notes, 0, note_bytes)
            call(one.address, band, picture, one.argument)
            at, band.notes = (
                one.next,
                band.notes + note_bytes * record(one.argument, 0, Change).measures,
            )
        if log:
            call(log, band, picture, scaling)
        if store:
            call(store, band, target, scaling)


@kernel(nogil=True)
def run_each(stage: int, inputs: Array, outputs: Array, arguments: int, stride: int) -> None:
    """One stage on each picture. An input of no address is skipped."""
    for i in range(len(inputs)):
        if inputs[i].address:
            call(stage, inputs[i], outputs[i], arguments + i * stride)
    fence()
