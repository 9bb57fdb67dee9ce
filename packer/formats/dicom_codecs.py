"""A pydicom decoding plugin on imagecodecs, which reads 12-bit JPEG without GPL code."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydicom.pixels.decoders.base import DecodeRunner

_ROOT = "1.2.840.10008.1.2.4."
_CODECS = {
    "jpeg_decode": ("50", "51", "57", "70"),
    "jpegls_decode": ("80", "81"),
    "jpeg2k_decode": ("90", "91", "201", "202", "203"),
}
_CODEC_OF = {_ROOT + end: codec for codec, ends in _CODECS.items() for end in ends}
JPEG_12_BIT = (_ROOT + "51",)
LOSSY = (_ROOT + "50", _ROOT + "51", _ROOT + "81")

# pydicom looks for the names below.
DECODER_DEPENDENCIES = dict.fromkeys(_CODEC_OF, ("imagecodecs",))


def is_available(uid: str) -> bool:
    return uid in _CODEC_OF


def decode_frame(source: bytes, runner: "DecodeRunner") -> bytes:
    import imagecodecs

    if not bytes(source[-8:]).rstrip(b"\0\xff").endswith(b"\xff\xd9"):
        raise ValueError("its compressed pixels end early")
    pixels = getattr(imagecodecs, _CODEC_OF[runner.transfer_syntax])(source)
    runner.set_option("bits_allocated", pixels.itemsize * 8)
    return pixels.tobytes()
