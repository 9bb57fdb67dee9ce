"""Adds to a header what only the file's values can tell. Most files need no such look."""

import numpy as np
from msgspec.structs import replace

from packer.formats.interface import BY_VALUES, Frames, Header, opaque

_NEARLY = 0.98  # of opaque: the rest cannot be seen
_MUCH = 0.05  # of the pixels that an EXR's alpha covers
_FEW_EDGES = 0.25  # of the length of the edges in alpha


def is_needed(header: Header) -> bool:
    return bool(
        header.dtype == BY_VALUES or header.alpha or header.palette or header.nodata is not None
    )


def surveyed(header: Header, frames: Frames) -> Header:
    """`frames` gives a palette's indices, or else values with their alpha."""
    exact, missing, shows, divides = True, False, False, False
    small, draws = True, False
    used: set[int] = set()
    for number in range(header.frames or 1):
        pixels = np.atleast_3d(frames(number))
        exact = exact and header.dtype == BY_VALUES and _fits_int16(pixels)
        small = small and exact and bool(pixels.min() >= 0 and pixels.max() <= 255)
        missing = missing or (header.nodata is not None and bool((pixels == header.nodata).any()))
        if header.palette:
            used.update(np.flatnonzero(np.bincount(pixels[..., 0].ravel())).tolist())
        if header.alpha and np.ptp(pixels[..., -1]) != 0:
            shows = shows or _alpha_shows(pixels, premultiplied=header.format == "exr")
            draws = draws or (shows and _alpha_draws(pixels, header.palette))
            divides = divides or _alpha_divides(pixels)
    return replace(
        header,
        dtype=header.dtype or ("int16" if exact else "float32"),
        nodata=header.nodata if missing else None,
        fits_uint8=small,
        palette=b"",
        colours=_used_colours(header.palette, used),
        alpha_shows=shows,
        alpha_divides=divides,
        alpha_draws=draws,
    )


def _fits_int16(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values.astype(np.int16) == values).all())


def _alpha_shows(pixels: np.ndarray, premultiplied: bool) -> bool:
    alpha = pixels[..., -1] / opaque(pixels.dtype)
    if alpha.min() >= _NEARLY:
        return False
    if not premultiplied:
        return True
    # Such colours are the picture as seen on black. That is all of it if it is a plain cut-out.
    lit, covered = np.count_nonzero(pixels[..., :-1], axis=2) > 0, alpha > 1 - _NEARLY
    clear = alpha == 0
    cut_out = clear.any() and lit[clear].mean() < _MUCH
    return bool(not cut_out or (covered & ~lit).sum() > _MUCH * covered.sum())


def _alpha_draws(pixels: np.ndarray, palette: bytes) -> bool:
    """Whether alpha has edges and the colours have hardly any, as with ink on a clear sheet."""
    colours, top = pixels[..., :-1], opaque(pixels.dtype)
    if palette:
        entries = np.frombuffer(palette, np.uint8).reshape(-1, 3)
        colours = entries.take(colours[..., 0], 0, mode="clip")
    unseen = opaque(colours.dtype) // 255  # one level of 8 bits, and nothing in floats
    edges, outline = 0, 0.0
    for axis in (0, 1):
        outline += float(_steps(pixels[..., -1], axis).sum()) / top
        planes = np.moveaxis(colours, 2, 0)
        edges += int(np.any([_steps(plane, axis) > unseen for plane in planes], axis=0).sum())
    return edges < _FEW_EDGES * outline


def _steps(plane: np.ndarray, axis: int) -> np.ndarray:
    return np.abs(np.diff(plane.astype(np.float32), axis=axis))


def _alpha_divides(pixels: np.ndarray) -> bool:
    values, alpha = pixels[..., 0].ravel(), pixels[..., -1].ravel()
    if (pixels[..., 1:-1] != pixels[..., :1]).any():  # in colour, so it is no mask
        return False
    order = values.argsort(kind="stable")
    return bool(((np.diff(values[order]) == 0) & (np.diff(alpha[order]) != 0)).any())


def _used_colours(palette: bytes, used: set[int]) -> bytes:
    """See `Header.colours`. An entry that repeats an earlier one is a filler."""
    entries = np.frombuffer(palette, np.uint8).reshape(-1, 3) @ [1 << 16, 1 << 8, 1]
    colours, firsts = np.unique(entries, return_index=True)
    return np.c_[colours, firsts][np.isin(firsts, list(used))].astype("<i4").tobytes()
