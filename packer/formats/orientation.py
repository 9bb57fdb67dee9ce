"""The orientation that a file's metadata asks for."""

from collections.abc import Callable

from PIL import Image

from packer.formats.interface import Doubt

_TAG = 0x0112


def _tag(read: Callable[[], Image.Exif]) -> int:
    try:
        value = read().get(_TAG, 1)
    except Exception:  # broken metadata does not spoil the pixels
        return 1
    return int(value) if value in range(1, 9) else 1


def _in_exif(data: bytes) -> int:
    def read() -> Image.Exif:
        exif = Image.Exif()
        exif.load(data)
        return exif

    return _tag(read)


def applied(image: Image.Image) -> int:
    return _in_exif(image.info.get("exif", b""))


def disputed(image: Image.Image, late_exif: bytes = b"") -> tuple[Doubt, ...]:
    """Pillow heeds an orientation in XMP or after a PNG's pixels. Browsers do not."""
    other = max(_in_exif(late_exif), _tag(lambda: Image.Image.getexif(image)))
    if other == 1 or applied(image) != 1:
        return ()
    return (Doubt("orientation_disputed", f"orientation {other}"),)
