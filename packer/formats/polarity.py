"""X-rays come with low values bright (MONOCHROME1) or dark. A field holds only one kind."""

from msgspec.structs import replace

from packer.formats.interface import Header

_INT16 = 2**15


def is_negative(header: Header) -> bool:
    return header.display == "inverted"


def turned(header: Header, negative: bool) -> Header:
    """The header that gives a picture in which low is bright, or one in which it is dark."""
    if header.ends is None or is_negative(header) == negative:
        return header
    fits = header.dtype != "int16" or (header.ends % 1 == 0 and -1 <= header.ends < _INT16)
    return replace(
        header,
        dtype=header.dtype if fits else "float32",
        display="inverted" if negative else "plain",
        rescale=(-1, header.ends),
    )
