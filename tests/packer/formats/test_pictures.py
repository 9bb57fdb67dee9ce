"""PNG, JPEG, Netpbm and AVIF files made here."""

import io
import zlib

import imagecodecs
import numpy as np
import pytest
import simplejpeg
from made_files import as_masks, chunk, packed, png
from PIL import Image, ImageOps
from support import found, levels_apart, noise, not_on_windows, save

import reader
from packer import formats
from packer.errors import Unreadable
from packer.findings import ignore
from packer.formats.interface import DecodeRequest

PHOTO = np.asarray(Image.fromarray(noise(24, 30, 3)).resize((120, 96)))


def decoded(content):
    return formats.decode(content, DecodeRequest(), ignore)(0)


def jpeg(pixels=PHOTO, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("interlaced", [0, 1])
@pytest.mark.parametrize(
    ("bits", "colour", "row"), [(8, 0, 1), (8, 2, 3), (8, 3, 1), (8, 6, 4), (16, 0, 2), (1, 0, 1)]
)
def test_a_png_with_too_few_rows(data, bits, colour, row, interlaced):
    def write(rows):  # one pixel wide, so that each row is in one pass of an interlaced file
        (data / "a.png").write_bytes(png((100, 1), rows, bits, colour, interlaced))

    write([[200] * row] * 50 + [[0] * row] * 50)
    assert len(packed(data)) == 1
    for count in (50, 99):
        write([[200] * row] * count)
        with pytest.raises(reader.PackError, match=r"a\.png: it is truncated"):
            packed(data)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    ("kind", "start", "size"),
    [
        (b"iCCP", b"profile\0\0", 2 << 20),
        (b"zTXt", b"Comment\0\0", 9 << 20),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0", 2 << 20),
    ],
)
def test_a_png_with_huge_metadata(data, kind, start, size, bits):
    bulk = chunk(kind, start + zlib.compress(b" " * size))
    file = png((1, 2), [[7] * (bits // 8) + [9] * (bits // 8)], bits, late=bulk)
    (data / "a.png").write_bytes(file[:33] + bulk + file[33:])
    factor = 257 if bits == 16 else 1
    assert packed(data)[0]["image"].ravel().tolist() == [7 * factor, 9 * factor]


def test_orientations_that_programs_disagree_on(data):
    (exif := Image.Exif())[274] = 6
    (data / "a.png").write_bytes(png((1, 2), [[1, 2]], late=chunk(b"eXIf", exif.tobytes()[6:])))
    save(data / "b.jpg", noise(4, 6), xmp=b"<tiff:Orientation>8</tiff:Orientation>")
    save(data / "c.jpg", noise(4, 6), xmp=b'tiff:Orientation="6"', exif=exif)
    pack = packed(data)
    assert found(pack) == {"orientation_disputed": 2}
    assert [sample["image"].shape[:2] for sample in pack] == [(1, 2), (4, 6), (6, 4)]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}])
@pytest.mark.parametrize("strays", [bytes(9), bytes(700), b"some junk here" * 9, b"\x81\x92" * 8])
def test_stray_bytes_before_the_end(data, strays, options):
    for seed in range(20):
        whole = jpeg(noise(20, 28, 3, seed=seed), **options)
        content = whole[:-2] + strays + whole[-2:]
        assert np.array_equal(decoded(content), Image.open(io.BytesIO(whole)))
    (data / "a.jpg").write_bytes(content)
    pack = packed(data, storage="jpeg")
    assert found(pack) == {"jpeg_stray_bytes": 1}
    assert reader.Dataset(pack)[0]["image"].shape == (3, 20, 28)


def test_stray_text_after_a_flat_picture():
    whole = jpeg(np.zeros((200, 200), np.uint8), optimize=True)  # its blocks are zero bytes
    assert not decoded(whole[:-2] + b"some junk here" + whole[-2:]).any()


@pytest.mark.parametrize("options", [{}, {"optimize": True}])
def test_damage_is_not_taken_for_stray_bytes(options):
    whole = jpeg(**options)
    for at in range(whole.index(b"\xff\xda") + 20, len(whole) - 12, 7):
        body = whole[:-2]
        zeroed = [body[:at] + bytes(len(body[at : at + n])) + body[at + n :] for n in (8, 99, 9999)]
        for damaged in (body[:at], body[:at] + bytes(5000), *zeroed):
            try:
                simplejpeg.decode_jpeg(damaged + whole[-2:])
            except ValueError:
                with pytest.raises(Unreadable):
                    decoded(damaged + whole[-2:])


@pytest.mark.parametrize(
    "content",
    [
        b"P1 3 2 010\n1 1 0",
        b"P4\n10 2\n\xa5\x40\x0f\xc0",
        b"P2\n# made by hand\n3 1\n11\n0 3 # three\n11\n",
        b"P3 1 2 255 1 2 3 4 5 6",
        b"P5 3 1 4 \0\2\4",
        b"P5 2 1 1023\n\0\x0a\3\xff",
        b"P5 2 1 65535\n\1\2\3\4",
        b"P6 1 2 255\n\n\t 123",
        b"Pf 1 2 -0.5\n" + np.array([1.5, -2], "<f4").tobytes(),
        b"Pf 1 2 1\n" + np.array([1.5, -2], ">f4").tobytes(),
    ],
)
def test_netpbm_equals_pillow(data, content):
    (data / "a.pnm").write_bytes(content)
    theirs = Image.open(data / "a.pnm")
    theirs = theirs.convert("L") if theirs.mode == "1" else theirs
    assert np.array_equal(packed(data)[0]["image"], np.atleast_3d(theirs))
    with pytest.raises(Unreadable):
        decoded(content[:-3])


def test_netpbm_beyond_pillow(data):
    deep = noise(4, 5, 3, dtype=np.uint16)
    assert np.array_equal(decoded(b"P6 5 4 65535\n" + deep.astype(">u2").tobytes()), deep)
    assert np.array_equal(decoded(b"PF\n5 4\n-1\n" + deep[::-1].astype("<f4").tobytes()), deep)
    (data / "a.pgm").write_bytes(b"P5 3 1 4 \0\2\4")
    assert as_masks(data)[0]["image"].tolist() == [[0, 2, 4]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif(data, orientation):
    (exif := Image.Exif())[274] = orientation
    path = save(data / "a.avif", noise(9, 7, 3), exif=exif)
    assert np.array_equal(packed(data)[0]["image"], ImageOps.exif_transpose(Image.open(path)))


@not_on_windows  # its OpenCV has no AVIF decoder
@pytest.mark.parametrize(("bits", "channels"), [(10, 1), (10, 3), (12, 4)])
def test_deep_avif(data, bits, channels):
    pixels = noise(9, 7, channels, dtype=np.uint16) >> (16 - bits)
    content = imagecodecs.avif_encode(pixels.squeeze(), level=100, bitspersample=bits)
    (data / "a.avif").write_bytes(content)
    stored = packed(data, channels="all")[0]["image"]
    assert levels_apart(stored, pixels / (2**bits - 1) * 65535) <= 0.5


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (imagecodecs.jpegxl_encode(noise(8, 8)), "JPEG XL"),
        (imagecodecs.jpeg2k_encode(noise(8, 8)), "JPEG 2000"),
        (imagecodecs.jpeg8_encode(np.ones((8, 8), np.uint16), bitspersample=12), "12-bit JPEG"),
    ],
    ids=range(4),
)
def test_unread_formats_are_named(data, content, name):
    (data / "a.jpg").write_bytes(content)
    with pytest.raises(reader.PackError, match=name):
        packed(data)
