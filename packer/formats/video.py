"""Videos: a header from the first frame, and RGB frames that are decoded once, in order.

No signature leads here: the `videos` source asks for it. A video is never read into memory.
"""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO

import av
import numpy as np

from packer.errors import Unreadable
from packer.formats.interface import VIDEO, DecodeRequest, Doubt, Header
from packer.formats.video_stream import damaged, decoded, opened, packets, video_streams
from packer.formats.video_times import timeline
from reader.machine import usable_cores

# EXIF's orientation, by the signs of the four numbers of a display matrix that turn and mirror.
_ORIENTATIONS = {
    (1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip
_HDR = {16: "PQ", 18: "HLG"}  # by H.273's number for the transfer function
_UNSPECIFIED, _RESERVED = 2, 3  # in all of H.273's tables
_PIXEL_FORMATS = {
    (1, "uint8"): "gray", (3, "uint8"): "rgb24", (4, "uint8"): "rgba",
    (1, "uint16"): "gray16le", (3, "uint16"): "rgb48le", (4, "uint16"): "rgba64le",
}  # fmt: skip
_THREADS = 4  # of a decoder; more would only wait for the resizing
_SAME_SHAPE = 0.05

Open = Callable[[], AbstractContextManager[BinaryIO]]


def probe(file: BinaryIO) -> Header:
    times = timeline(file)
    with opened(file) as stream:
        frame = next(decoded(stream, packets(stream)))
        aspect, streams = stream.sample_aspect_ratio, len(video_streams(stream.container))
    colours = [part for part in frame.format.components if not part.is_alpha]
    gray = len(colours) == 1 and not frame.format.has_palette
    dolby = frame.side_data.get("DOVI_METADATA") is not None
    hdr = _HDR.get(frame.color_trc, "Dolby Vision" * (dolby and frame.color_trc == _UNSPECIFIED))
    doubts = [Doubt("video_hdr", hdr)] * bool(hdr)
    doubts += [Doubt("video_interlaced")] * frame.interlaced_frame
    doubts += [Doubt("video_streams", f"the one {frame.width} wide was read")] * (streams > 1)
    return Header(
        VIDEO,
        (frame.height, max(round(frame.width * (aspect or 1)), 1)),
        1 if gray else 3,
        "uint16" if colours[0].bits > 8 else "uint8",
        _orientation(frame),
        len(times.seconds),
        alpha=len(colours) < len(frame.format.components),
        doubts=tuple(doubts),
        timeline=times,
    )


def _orientation(frame: av.VideoFrame) -> int:
    if (data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    matrix = np.frombuffer(data, np.int32)[[0, 1, 3, 4]].astype(float)
    if not matrix.any():
        return 1
    signs = np.sign(matrix) * (np.abs(matrix) > 0.02 * np.abs(matrix).max())
    if not (found := _ORIENTATIONS.get(tuple(signs.tolist()))):
        angle = math.degrees(math.atan2(matrix[1], matrix[0]))
        raise Unreadable(f"it is to be shown turned by {angle:.0f} degrees; encode it upright")
    return found


class VideoFrames:
    """Gives a frame by its number. It never seeks: to go back is to decode from the start."""

    def __init__(self, open: Open, header: Header, request: DecodeRequest) -> None:
        self._open, self._header = open, header
        channels = 4 if request.alpha and header.alpha else header.channels
        self._format = _PIXEL_FORMATS[channels, header.dtype]
        self._converter = av.video.reformatter.VideoReformatter()
        self._frames = _frames(open, header)
        self._number, self._pixels = -1, np.empty(0)

    def __call__(self, number: int) -> np.ndarray:
        if number < self._number:
            self._frames, self._number = _frames(self._open, self._header), -1
        if number > self._number:
            passed, self._number = number - self._number - 1, sys.maxsize  # in case it fails
            if (frame := next(itertools.islice(self._frames, passed, None), None)) is None:
                raise damaged(f"fewer than its {self._header.frames:,} frames can be decoded")
            self._number, self._pixels = number, self._converted(frame)
        return self._pixels

    def _converted(self, frame: av.VideoFrame) -> np.ndarray:
        """By the frame's matrix and range. With none, BT.601 and limited range, as in ffmpeg."""
        height, width = self._header.size
        try:
            return self._converter.reformat(
                _plain(frame), width, height, self._format, interpolation="BICUBIC", threads=1,
                src_color_range=frame.color_range, dst_color_range="JPEG",
            ).to_ndarray()  # fmt: skip
        except av.FFmpegError:
            form = f"{frame.format.name}, with matrix {frame.colorspace}"
            raise Unreadable(f"its colours ({form}) cannot be converted; encode it anew") from None


def _plain(frame: av.VideoFrame) -> av.VideoFrame:
    """With no tag but its matrix. PyAV refuses some of the others, and heeds the chroma's location,
    which the ffmpeg command does not. Only a copy can be rid of that one."""
    plain = frame
    if frame.format.chroma_width(2) < 2:
        plain = av.VideoFrame(frame.width, frame.height, frame.format.name)
        for planes in zip(frame.planes, plain.planes, strict=True):
            source, target = (np.asarray(p, np.uint8).reshape(p.height, -1) for p in planes)
            width = min(source.shape[1], target.shape[1])
            target[:, :width] = source[:, :width]
    plain.colorspace = _UNSPECIFIED if frame.colorspace == _RESERVED else frame.colorspace
    plain.color_trc = plain.color_primaries = _UNSPECIFIED
    return plain


def _frames(open: Open, header: Header) -> Iterator[av.VideoFrame]:
    """All of them. Each must be the one that the header foretells, so that none is mislabelled."""
    assert header.timeline
    seconds, first = header.timeline.seconds, None
    with open() as file, opened(file) as stream:
        stream.thread_type, stream.thread_count = "FRAME", min(usable_cores(), _THREADS)
        unit = float(stream.time_base or 0)
        for time, frame in zip(seconds, decoded(stream, packets(stream)), strict=False):
            first = first or (frame.pts or 0, frame.width / frame.height)
            if header.timeline.foretold and ((frame.pts or 0) - first[0]) * unit != time:
                raise damaged(f"the frame at {time:.2f} s is lost")
            if abs(math.log(frame.width / frame.height / first[1])) > _SAME_SHAPE:
                raise Unreadable(f"its frames change their shape at {time:.2f} s; split it there")
            yield frame
