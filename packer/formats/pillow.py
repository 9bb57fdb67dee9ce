"""PNG, WebP, BMP and GIF, through Pillow; 16-bit PNG through OpenCV, which keeps all bits."""

import io

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, PngImagePlugin, WebPImagePlugin

from packer.findings import Note
from packer.formats.interface import DecodeRequest, Frames, Header

# Opened directly, since `Image.open` has a pixel limit of its own in place of the recipe's.
_OPENERS: dict[bytes, type[Image.Image]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"GI": GifImagePlugin.GifImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_PNG_DEPTH, _PNG_COLOUR = 24, 25  # offsets in the file
_PNG_GRAY = (0, 4)


def _open(data: bytes) -> Image.Image:
    return _OPENERS[data[:2]](io.BytesIO(data))  # type: ignore[call-arg]


def orientation(image: Image.Image) -> int:
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        value = exif.get(0x0112, 1)
    except Exception:  # broken metadata does not spoil the pixels
        return 1
    return int(value) if value in range(1, 9) else 1


def _is_gray(image: Image.Image, data: bytes) -> bool:
    return data[_PNG_COLOUR] in _PNG_GRAY if image.format == "PNG" else image.mode in ("1", "L")


def _is_deep(image: Image.Image, data: bytes) -> bool:
    return image.format == "PNG" and data[_PNG_DEPTH] == 16


def probe(data: bytes) -> Header:
    image = _open(data)
    channels, dtype = (
        1 if _is_gray(image, data) else 3,
        "uint16" if _is_deep(image, data) else "uint8",
    )
    kind = (
        "palette png" if (image.format, image.mode) == ("PNG", "P") else str(image.format).lower()
    )
    return Header(kind, image.size[::-1], channels, dtype, orientation(image))


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    pixels = _pixels(data, request, note)
    return lambda frame: pixels


def _pixels(data: bytes, request: DecodeRequest, note: Note) -> np.ndarray:
    _open(data).verify()  # a PNG's checksums, which decoding does not compare
    image = _open(data)
    if getattr(image, "is_animated", False):
        note("frames_ignored")
    gray = _is_gray(image, data)
    if _is_deep(image, data):
        return _deep(data, gray, image.info.get("transparency"))
    if request.indices and image.mode == "P":
        return np.asarray(image)
    if gray and "transparency" in image.info and image.format == "PNG" and image.mode == "L":
        image.info["transparency"] *= 255 // (
            2 ** data[_PNG_DEPTH] - 1
        )  # Pillow scales only pixels
    mode = ("L" if gray else "RGB") + "A" * request.alpha
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _deep(data: bytes, gray: bool, transparent: object) -> np.ndarray:
    import cv2

    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("the PNG decoder gave up")
    if pixels.ndim == 3:
        return pixels[..., [0, 3] if gray else [2, 1, 0, 3][: pixels.shape[2]]]
    if transparent is None:
        return pixels
    return np.dstack([pixels, (pixels != transparent) * np.uint16(65535)])
