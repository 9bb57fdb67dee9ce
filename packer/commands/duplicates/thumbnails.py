"""A stored picture as a thumbnail that does not depend on its pack's size, dtype or storage."""

import cv2
import numpy as np

from packer.commands.duplicates.likeness import SIDE, Thumbnail
from packer.commands.look.tones import tone_mapped
from reader.format.manifest import Field
from reader.format.normalization import scaling_of
from reader.store.store import Store

_CUBE = 16  # a volume's thumbnail has 16 x 16 x 16 voxels, laid out as 4 x 4 slices
_BLOCK = 8
_LARGEST = 1e30  # sums of larger values overflow; they count as 0, as NaN does
# Mean values of a row of padding, in shares of white.
_ROUNDING, _RINGING, _DARK = 0.2 / 255, 3 / 255, 5 / 255


def hides_padding(store: Store) -> bool:
    """Whether it is padded and does not say where, as a pack without annotations does not."""
    resize = store.manifest.settings.get("resize")
    padded = isinstance(resize, dict) and resize.get("fit") == "pad"
    return padded and "valid_size" not in store.fields


def thumbnails(store: Store, name: str, row: int, trim: bool) -> list[Thumbnail]:
    """One of the picture without its padding.

    Padding cannot be told from a picture's own black margin. So with `trim`, a picture with such a
    margin at its right or bottom gets a second thumbnail without it, whatever its pack.
    """
    field, pixels, padding = store.fields[name], store.value(name, row), 0.0
    scaling = None
    if field.prenormalized:
        scaling = scaling_of(field, *(store.value(key, row) for key in field.scaled_by(name)))
        padding = scaling.undo(scaling.apply(np.zeros(field.channels, np.float32)))[0]

    def restored(part: np.ndarray) -> np.ndarray:
        part = scaling.undo(part.astype(np.float32)) if scaling else part
        part = part[..., :3] if part.shape[2] >= 3 and not field.is_volume else part[..., 0]
        if part.dtype == np.uint8:
            return part
        with np.errstate(over="ignore"):
            part = part.astype(np.float32)
        part[~(np.abs(part) < _LARGEST)] = 0
        return part

    if field.is_volume:
        return [_finished(_mosaic([_shrunk(restored(plane), _CUBE) for plane in pixels]), field)]
    if "valid_size" in store.fields:
        shares = store.value("valid_size", row) / store.size(str(store.manifest.grid), row)
        height, width = np.rint(shares * pixels.shape[:2]).clip(1).astype(int)
        pixels = pixels[:height, :width]
    pixels = restored(pixels)
    sizes = [pixels.shape[:2]]
    if trim or hides_padding(store):
        white = 255 if field.dtype == "uint8" else float(np.abs(pixels).max())
        gray = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        lit = np.abs(gray - np.float32(padding))
        if hides_padding(store):
            lossy = field.encoded and not field.codec.lossless
            sizes = [_lit_size(lit, white * (_RINGING if lossy else _ROUNDING), lossy)]
        sizes += [_lit_size(lit, white * _DARK, True)] * trim
    return [
        _finished(pixels[: size[0], : size[1]], field, size != pixels.shape[:2])
        for size in dict.fromkeys(sizes)
    ]


def _lit_size(lit: np.ndarray, dark: float, smeared: bool) -> tuple[int, ...]:
    """Without the dark rows at the bottom and the dark columns at the right.

    JPEG smears an edge over a block, so a `smeared` one is put where the light falls most.
    """
    size = []
    for means in (lit.mean(axis=1), lit.mean(axis=0)):
        end = len(means) - int(np.argmax(means[::-1] > dark))
        if smeared and end < len(means):
            end -= int(np.diff(means[max(end - _BLOCK, 0) : end + 1])[::-1].argmin())
        size.append(end)
    return tuple(size)


def _shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    """OpenCV averages areas only if no side grows, so a short side is enlarged afterwards."""
    size = min(pixels.shape[1], side), min(pixels.shape[0], side)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32, copy=False)
    return small if size == (side, side) else cv2.resize(small, (side, side))


def _mosaic(slices: list[np.ndarray]) -> np.ndarray:
    columns = np.reshape(slices, (len(slices), -1))
    how = cv2.INTER_AREA if len(slices) >= _CUBE else cv2.INTER_LINEAR
    cube = cv2.resize(columns, (_CUBE**2, _CUBE), interpolation=how)
    return cube.reshape(4, 4, _CUBE, _CUBE).swapaxes(1, 2).reshape(SIDE, SIDE)


def _finished(pixels: np.ndarray, field: Field, trimmed: bool = False) -> Thumbnail:
    small = _shrunk(pixels, SIDE)
    if field.display == "linear":  # else one highlight would outweigh the rest
        small = tone_mapped(small.astype(np.float64)).astype(np.float32)
    white = 255 if field.dtype == "uint8" else float(np.abs(small).max()) or 1
    return Thumbnail(small / white, pixels.shape[:2], trimmed, field.is_volume)
