"""Which frames a video has, and when each is shown. A header's count and duration are often wrong.

The packets tell without being decoded, where each is known to hold one frame. Other videos are
decoded to count their frames.
"""

from __future__ import annotations  # Packet takes no argument at run time

import itertools
import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np

from packer.formats.interface import Timeline
from packer.formats.video_stream import damaged, decoded, opened, packets

_ONE_FRAME_A_PACKET = ("h264", "hevc", "av1", "vp9", "mpeg4", "gif")
_NO_FRAME_BYTES = 19  # an MPEG-4 packet this small may only say that the last frame stays
_TRIED = 6  # frames, which show whether the packets foretell them
_JOINABLE = cast(int, av.format.Flags.ts_discont.value)  # as MPEG's streams are, with cat
_NO_TIME = -(2**63)


class _Packets(NamedTuple):
    times: np.ndarray  # sorted, in the stream's time base
    last_duration: int
    in_order: bool  # the clock never goes back, as it does in joined recordings
    plain: bool  # none gives a reason to doubt that it holds one frame


def timeline(file: BinaryIO) -> Timeline:
    _check_end(file)
    with _matroska_errors(), opened(file) as stream:
        listed = _listed(stream)
    with opened(file) as stream:
        frames = decoded(stream, packets(stream))
        tried = list(itertools.islice(frames, _TRIED))
        if not tried:
            raise damaged("it has no frame that can be decoded")
        first = list(map(_time_of, tried))
        # A cut can leave frames at the start that refer to what was cut off.
        times = listed.times[listed.times >= first[0]]
        whole = not any(frame.interlaced_frame for frame in tried)  # else a field may be a packet
        foretold = listed.plain and whole and times[:_TRIED].tolist() == first
        if not foretold:  # an AVI's times come with the wrong frames
            times = np.sort(np.fromiter(itertools.chain(first, map(_time_of, frames)), np.int64))
        unit, usual = float(stream.time_base or 0), 1 / float(stream.guessed_rate or 25)
    if times[0] == _NO_TIME or not listed.in_order or times[0] == times[-1]:
        seconds, last = np.arange(len(times)) * usual, usual
    else:
        seconds = (times - times[0]) * unit
        last = listed.last_duration * unit or float(np.median(np.diff(seconds)))
    return Timeline(seconds.tobytes(), float(seconds[-1] + last), foretold and len(times) > 1)


def _time_of(item: av.VideoFrame | av.Packet[av.VideoStream]) -> int:
    return _NO_TIME if item.pts is None else item.pts


def _listed(stream: av.VideoStream) -> _Packets:
    codec = stream.codec_context.codec
    plain = codec.canonical_name in _ONE_FRAME_A_PACKET or codec.intra_only
    smallest = _NO_FRAME_BYTES if codec.canonical_name == "mpeg4" else 0
    times, in_order, clock, last = array("q"), True, _NO_TIME, (_NO_TIME, 0)
    count, joinable = 0, stream.container.format.flags & _JOINABLE
    for packet in packets(stream):
        count += 1
        if packet.is_corrupt and not joinable:  # there, it may mark a join
            raise damaged(f"it breaks off after {len(times):,} frames")
        plain &= packet.size > smallest and packet.pts is not None and not packet.is_corrupt
        if joinable and packet.dts is not None:
            in_order, clock = in_order and packet.dts >= clock, packet.dts
        if not packet.is_discard:  # by an edit list
            times.append(_time_of(packet))
            last = max(last, (times[-1], packet.duration or 0))
        elif times and packet.is_keyframe:  # the list goes on at another place
            plain = False
    indexed = itertools.dropwhile(lambda entry: not entry.is_keyframe, stream.index_entries)
    if (lost := sum(entry.size > 0 for entry in indexed) - count) > 0:
        raise damaged(f"{lost:,} of the frames in its index are not there")
    ordered = np.sort(np.array(times, np.int64))
    return _Packets(ordered, last[1], in_order, plain and in_order and bool(np.diff(ordered).all()))


def _check_end(file: BinaryIO) -> None:
    """To FFmpeg, an AVI or a GIF that was cut short may just seem to end."""
    file.seek(0)
    start, size = file.read(8), file.seek(0, os.SEEK_END)
    if start[:4] == b"RIFF" and size < int.from_bytes(start[4:], "little") < 2**32 - 1:
        raise damaged("it is shorter than it says")
    if start[:4] == b"GIF8":
        file.seek(max(size - 64, 0))
        if b"\0;" not in (end := file.read()) and not end.endswith(b"\0"):
            raise damaged("it ends within a frame")


@contextmanager
def _matroska_errors() -> Iterator[None]:
    """FFmpeg passes over the lost parts of an MKV or WebM file, and only logs that."""
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture(local=False) as logs:
            yield
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)
    for _, part, message in logs:
        if part.startswith("matroska"):
            raise damaged(message.strip())
