"""A video file's main stream, through PyAV: its packets, and its frames in the order of showing."""

from __future__ import annotations  # Packet takes no argument at run time

import errno
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av

from packer.errors import NotAPicture, Unreadable

# FFmpeg also opens playlists, which name other files and URLs, and it takes any text for a video.
_CONTAINERS = (
    "asf,avi,dv,flv,gif,h264,hevc,ivf,matroska,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg,rm,"
    "yuv4mpegpipe"
)
_DEFAULT_STREAM = 5_000_000  # in pixels: how much the ffmpeg command prefers it


@contextmanager
def opened(file: BinaryIO) -> Iterator[av.VideoStream]:
    """The stream that the ffmpeg command would choose."""
    file.seek(0)
    options = {"format_whitelist": _CONTAINERS}
    try:
        container = av.open(file, "r", container_options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:  # of a seek
            raise
        raise NotAPicture("it is cut short, damaged, or no video in a known format") from None
    with container:
        if not (streams := video_streams(container)):
            raise NotAPicture("it has no video stream that can be decoded")
        main = max(streams, key=_preference)
        for other in (one for one in container.streams if one.index != main.index):
            other.discard = av.stream.Discard.all  # so that the file is read in one direction
        try:
            yield main
        except av.FFmpegError as error:
            raise damaged(str(error.strerror).lower()) from None


def video_streams(container: av.container.Container) -> list[av.VideoStream]:
    """Without cover pictures."""
    cover = av.stream.Disposition.attached_pic
    return [s for s in container.streams.video if s.codec_context and not s.disposition & cover]


def _preference(stream: av.VideoStream) -> int:
    default = bool(stream.disposition & av.stream.Disposition.default)
    return stream.width * stream.height + _DEFAULT_STREAM * default


def damaged(how: str) -> Unreadable:
    return Unreadable(f"it is truncated or damaged ({how})")


def packets(stream: av.VideoStream) -> Iterator[av.Packet[av.VideoStream]]:
    """From the first key frame, since nothing before it can be decoded."""
    every = stream.container.demux(stream)  # type: ignore[attr-defined]
    return itertools.dropwhile(lambda one: not one.is_keyframe, (one for one in every if one.size))


def decoded(
    stream: av.VideoStream, some: Iterable[av.Packet[av.VideoStream]]
) -> Iterator[av.VideoFrame]:
    """A decoder paints over what it cannot read, which would pass for a frame."""
    ends = itertools.chain(some, [None])  # at which the decoder gives what it has held back
    frames = itertools.chain.from_iterable(map(stream.decode, ends))
    for number, frame in enumerate(frames):
        if frame.is_corrupt:
            raise damaged(f"frame {number:,} has errors")
        yield frame
