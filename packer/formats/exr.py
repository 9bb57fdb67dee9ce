"""OpenEXR: named channels of all parts, placed on the display window."""

import io
import re
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats.interface import DecodeRequest, Doubt, Frames, Header
from reader.errors import missing_extra

try:
    import OpenEXR
except ImportError:
    raise missing_extra("reading EXR", "exr") from None

_Attributes = dict[str, Any]  # a part's header, as OpenEXR parses it
_TYPES = ("uint32", "float16", "float32")
_REC709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)


def _headers(data: bytes) -> list[_Attributes]:
    file = OpenEXR.File(io.BytesIO(data), header_only=True)
    headers = [dict(part.header) for part in file.parts]
    if any("deep" in str(header.get("type")) for header in headers):
        raise Unreadable("it is a deep EXR, with many samples in a pixel; flatten it first")
    return headers


def _channel_types(data: bytes) -> Iterator[dict[str, str]]:
    """Each part's channel list, which holds a name and 16 bytes for each channel.

    The library gives the types only after decoding, or through an older interface that can crash.
    """
    for found in re.finditer(rb"channels\0chlist\0(....)", data, re.DOTALL):
        listed = data[found.end() : found.end() + int.from_bytes(found[1], "little")]
        entries = re.findall(rb"([^\0]+)\0(.).{15}", listed, re.DOTALL)
        yield {name.decode(): _TYPES[kind[0]] for name, kind in entries}


def _aliases(name: str, header: _Attributes, parts: int) -> list[str]:
    return [name, f"{header['name']}.{name}"] if parts > 1 else [name]


def _channels(data: bytes) -> dict[str, tuple[OpenEXR.Channel, _Attributes]]:
    """Each channel with its part's header."""
    headers = _headers(data)
    parts = OpenEXR.File(io.BytesIO(data), separate_channels=True).parts
    if len(parts) != len(headers):  # a damaged part is dropped with no exception
        raise ValueError("its pixels end early")
    found: dict[str, tuple[OpenEXR.Channel, _Attributes]] = {}
    for part, header in zip(parts, headers, strict=True):
        for name, channel in part.channels.items():
            for alias in _aliases(name, header, len(parts)):
                found.setdefault(alias, (channel, header))
    return found


def _plain(names: Set[str]) -> str:
    """Which channels make the picture when the recipe names none."""
    if names >= {"R", "G", "B"}:
        return "RGB"
    return "YC" if names >= {"Y", "RY", "BY"} else "Y" * ("Y" in names)


def _rank(name: str) -> tuple[str, int, str]:
    """Layer by layer, with R, G, B and A before the rest."""
    layer, _, channel = name.rpartition(".")
    return layer, ("R", "G", "B", "A", channel).index(channel), channel


def _size(window: Sequence[np.ndarray]) -> tuple[int, int]:
    (left, top), (right, bottom) = (corner.tolist() for corner in window)
    return bottom - top + 1, right - left + 1


def probe(data: bytes) -> Header:
    headers = _headers(data)
    size = _size(headers[0]["displayWindow"])
    largest = max(int(np.prod(_size(header["dataWindow"]))) for header in headers)
    named: dict[str, str] = {}
    every: list[str] = []
    for header, types in zip(headers, _channel_types(data), strict=False):
        every += [_aliases(name, header, len(headers))[-1] for name in sorted(types, key=_rank)]
        for name, dtype in types.items():
            for alias in _aliases(name, header, len(headers)):
                named.setdefault(alias, dtype)
    plain = _plain(named.keys())
    dtype = np.result_type(*[named[name] for name in plain.replace("C", "")] or ["float32"]).name
    channels = {"RGB": 3, "YC": 3, "Y": 1, "": 0}[plain]
    alpha = bool(plain) and "A" in named
    unused = len(every) - channels - alpha
    return Header(
        "exr", size, channels, dtype, 1, 0, True, named, "linear", decoded_pixels=largest,
        every_name=tuple(every), alpha=alpha,
        doubts=(Doubt("channels_unused", f"{unused} of {len(every)}"),) * (unused > 0),
    )  # fmt: skip


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    channels = _channels(data)
    plain = "" if request.names else _plain(channels.keys())
    names = list(request.names) or (["Y", "RY", "BY"] if plain == "YC" else list(plain))
    names += ["A"] * bool(plain and request.alpha and "A" in channels)
    header = channels[names[0]][1]
    if not np.array_equal(header["dataWindow"], header["displayWindow"]):
        note("exr_window")
    planes = [_placed(*channels[name]) for name in names]
    if plain == "YC":
        planes[:3] = _from_luminance(planes[:3], header.get("chromaticities", _REC709))
    pixels = np.stack(planes, axis=-1)
    return lambda frame: pixels


def _placed(channel: OpenEXR.Channel, header: _Attributes) -> np.ndarray:
    pixels, size = channel.pixels, _size(header["dataWindow"])
    for axis, step in enumerate((channel.ySampling, channel.xSampling)):
        if step > 1:  # interpolate between the samples
            at = np.minimum(np.arange(size[axis]) / step, pixels.shape[axis] - 1)
            share = np.expand_dims(at % 1, 1 - axis)
            before, after = (pixels.take(i.astype(int), axis) for i in (at, np.ceil(at)))
            pixels = (before * (1 - share) + after * share).astype(pixels.dtype)
    if np.array_equal(header["dataWindow"], header["displayWindow"]):
        return pixels
    canvas = np.zeros(_size(header["displayWindow"]), pixels.dtype)
    left, top = (header["dataWindow"][0].astype(np.int64) - header["displayWindow"][0]).tolist()
    into = canvas[max(top, 0) : max(top + size[0], 0), max(left, 0) : max(left + size[1], 0)]
    into[...] = pixels[max(-top, 0) :, max(-left, 0) :][: into.shape[0], : into.shape[1]]
    return canvas


def _from_luminance(planes: Sequence[np.ndarray], primaries: Sequence[float]) -> list[np.ndarray]:
    """RY is (R - Y) / Y and BY is (B - Y) / Y. The primaries give each colour's share of Y."""
    luminance, ry, by = planes
    x, y = np.reshape(primaries, (4, 2)).T
    xyz = np.stack([x / y, np.ones(4), (1 - x - y) / y])
    shares = np.linalg.solve(xyz[:, :3], xyz[:, 3])
    whole = luminance.astype(np.float64)
    red, blue = whole * ry + whole, whole * by + whole
    green = (whole - red * shares[0] - blue * shares[2]) / shares[1]
    return [plane.astype(luminance.dtype) for plane in (red, green, blue)]
