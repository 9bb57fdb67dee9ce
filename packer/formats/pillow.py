"""PNG, WebP, AVIF, BMP and GIF, through Pillow; over 8 bits through OpenCV, which keeps them."""

import io
import re

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    PngImagePlugin,
    WebPImagePlugin,
)

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import orientation, png
from packer.formats.interface import DecodeRequest, Frames, Header, full_range, stretch_of

# Opened directly, since `Image.open` has a pixel limit of its own in place of the recipe's.
_OPENERS: dict[bytes, type[Image.Image]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"GI": GifImagePlugin.GifImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"\0\0": AvifImagePlugin.AvifImageFile,
}


def _open(data: bytes) -> Image.Image:
    return _OPENERS[data[:2]](io.BytesIO(data))  # type: ignore[call-arg]


def _is_gray(image: Image.Image, data: bytes) -> bool:
    return data[png.COLOUR] in png.GRAY if image.format == "PNG" else image.mode in ("1", "L")


def _bits(image: Image.Image, data: bytes) -> int:
    if image.format == "AVIF":  # each coded picture's configuration has two flags for its depth
        flags = re.findall(rb"av1C\x81.(.)", data.partition(b"mdat")[0], re.DOTALL)
        return max({0x40: 10, 0x60: 12}.get(flag[0] & 0x60, 8) for flag in flags)
    return data[png.DEPTH] if image.format == "PNG" else 8


def _is_lossy(image: Image.Image, data: bytes) -> bool:
    if image.format != "WEBP":
        return image.format == "AVIF"
    at = 12
    while (kind := data[at : at + 4]) not in (b"VP8 ", b"VP8L", b""):
        length = int.from_bytes(data[at + 4 : at + 8], "little")
        at += 24 if kind == b"ANMF" else 8 + length + length % 2  # a frame holds chunks itself
    return kind == b"VP8 "


def probe(data: bytes) -> Header:
    data = png.without_bulk(data)
    image = _open(data)
    gray, bits, indexed = _is_gray(image, data), _bits(image, data), image.mode == "P"
    late_exif = b"".join(png.chunks(data, b"eXIf")) if image.format == "PNG" else b""
    return Header(
        "palette png" if indexed and image.format == "PNG" else str(image.format).lower(),
        image.size[::-1],
        1 if gray else 3,
        "uint16" if bits > 8 else "uint8",
        orientation.applied(image),
        alpha=image.has_transparency_data,
        palette=_palette(image) if indexed else b"",
        lossy=_is_lossy(image, data),
        stretched=stretch_of(bits) if gray else 0,
        one_bit=image.mode == "1",
        doubts=orientation.disputed(image, late_exif),
    )


def _palette(image: Image.Image) -> bytes:
    """As RGB, without decoding the picture."""
    if not image.palette:
        return b""
    dot = Image.new("P", (1, 1))
    dot.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    return bytes(dot.getpalette() or ())


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    pixels = _pixels(png.without_bulk(data), request, note)
    return lambda frame: pixels


def _pixels(data: bytes, request: DecodeRequest, note: Note) -> np.ndarray:
    _open(data).verify()  # a PNG's checksums, which decoding does not compare
    image = _open(data)
    if getattr(image, "is_animated", False):
        note("frames_ignored")
    gray, bits = _is_gray(image, data), _bits(image, data)
    if bits > 8:
        return full_range(_deep(data, gray, image.info.get("transparency")), 2**bits - 1)
    if image.format == "PNG" and _may_be_short(image, data) and png.is_short(data):
        raise ValueError(f"it holds fewer than the {image.height} rows that it declares")
    if request.indices and image.mode == "P":
        planes = [image, image.convert("RGBA").getchannel("A")] if request.alpha else []
        return np.dstack([np.asarray(plane) for plane in planes]) if planes else np.asarray(image)
    if gray and "transparency" in image.info and image.format == "PNG" and image.mode == "L":
        image.info["transparency"] *= 255 // (2**bits - 1)  # Pillow scales only pixels
    mode = ("L" if gray else "RGB") + "A" * request.alpha
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    if request.indices and gray and (stretch := stretch_of(bits)):
        return pixels // np.array([stretch, 1] if request.alpha else stretch, np.uint8)
    return pixels


def _may_be_short(image: Image.Image, data: bytes) -> bool:
    last = image.crop((0, image.height - 1, image.width, image.height))
    return bool(data[png.INTERLACED]) or not np.asarray(last).any()


def _deep(data: bytes, gray: bool, transparent: object) -> np.ndarray:
    import cv2

    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None and data.startswith(png.SIGNATURE):
        raise ValueError("the PNG decoder gave up")
    if pixels is None or pixels.dtype != np.uint16:
        raise Unreadable("this OpenCV cannot read all its bits, or it is damaged; save it as PNG")
    if pixels.ndim == 3:
        return pixels[..., [0, 3] if gray else [2, 1, 0, 3][: pixels.shape[2]]]
    if transparent is None:
        return pixels
    return np.dstack([pixels, (pixels != transparent) * np.uint16(65535)])
