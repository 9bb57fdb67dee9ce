"""Arrays of three unnamed axes, which may be a volume or one picture of many channels."""

import numpy as np
from msgspec.structs import replace

from packer.formats.interface import Doubt, Frames, Header, rescaled
from reader.format.manifest import Field

_MANY = 16  # channels; more than a multispectral camera has


def doubts(slices: int, height: int, width: int) -> tuple[Doubt, ...]:
    """For a shape that is read as a volume and looks like (H, W, C)."""
    least = min(slices, height)
    narrow = width < least and (width <= _MANY or 2 * width <= least)
    if narrow or slices == height != width:
        return (Doubt("axes_assumed", f"shape {slices, height, width}"),)
    return ()


def as_asked(header: Header, channels: object, like: Field | None) -> Header:
    """The header under the recipe's `channels`, and beside the field of its `like` pack."""
    if channels == "all" and header.every_name:
        return replace(header, channels=len(header.every_name))
    if not header.unnamed_axes:
        return header
    if like and like.channels == 1:  # it holds slices
        header = _settled(header)
    whole = _as_one_picture(header)
    fits = channels == "auto" and like and like.channels == whole.channels > 1
    return whole if channels == "all" or fits else header


def as_flow(header: Header) -> Header:
    """(2, H, W), as torch holds a flow, or a batch of one. No slice of it could be a flow."""
    batched = header.format == "npy" and header.fourth_axis and header.channels == 1
    if header.frames not in (2, 3) or not (header.unnamed_axes or batched):
        return header
    return replace(
        _settled(header), channels=header.frames, frames=0, channel_axis=0, unnamed_axes=False,
        fourth_axis=False,
    )  # fmt: skip


def _settled(header: Header) -> Header:
    codes = ("axes_assumed", "volume_assumed")
    return replace(header, doubts=tuple(one for one in header.doubts if one.code not in codes))


def _as_one_picture(header: Header) -> Header:
    """With the shorter of the first and the last axis as its channels."""
    slices, (height, width) = header.frames, header.size
    first = slices < width and slices != height
    return replace(
        _settled(header),
        size=header.size if first else (slices, height),
        channels=slices if first else width,
        frames=0,
        channel_axis=0 if first else 2,
    )


def picture(frames: Frames, header: Header, number: int) -> np.ndarray:
    """A frame, or all of them as the picture that `as_asked` described."""
    if header.channel_axis is None:
        return rescaled(frames(number), header)
    count = header.size[0] if header.channel_axis else header.channels
    volume = np.stack([np.atleast_3d(frames(n))[..., 0] for n in range(count)])
    return rescaled(np.moveaxis(volume, header.channel_axis, 2), header)


def resliced(frames: Frames, header: Header) -> Frames:
    """A volume's slices along the header's `axis`. Each has a line of every frame of the file."""
    if not header.axis:
        return frames
    volume = np.stack([frames(number).astype(header.dtype) for number in range(header.size[0])])
    return lambda number: volume.take(number, header.axis)
