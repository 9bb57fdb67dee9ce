"""What a TIFF's samples mean: gray, a palette, or colours in some space, and which is alpha."""

from typing import Any

import numpy as np
from PIL import Image

from packer.errors import Unreadable
from packer.formats.interface import full_range, opaque

WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, PALETTE, _MASK, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 4, 5, 6, 8
_SAMPLES = {
    WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, PALETTE: 1, _MASK: 1, _CMYK: 4, _YCBCR: 3, _LAB: 3
}  # fmt: skip
_PREMULTIPLIED, _STRAIGHT = 1, 2
_INK_SET, _PHOTOMETRIC = 332, 262
_JPEG = (6, 7, 33007, 34892)
_LOSSY = (*_JPEG, 33003, 33005)


class Colours:
    """Of a page whose pixels have `samples` values each, counting a stack's channels."""

    def __init__(self, page: Any, samples: int) -> None:
        self._page = page
        # Without the tag, tifffile says WhiteIsZero, where other readers see plain gray.
        self.space = int(page.photometric) if _PHOTOMETRIC in page.tags else _BLACK_IS_ZERO
        if self.space == _YCBCR and page.samplesperpixel == 1:
            self.space = _BLACK_IS_ZERO
        self._check(samples)
        self._colour_samples, extras = _SAMPLES[self.space], list(page.extrasamples)
        kinds = [kind for kind in extras if kind in (_PREMULTIPLIED, _STRAIGHT)]
        self.alpha = bool(kinds) and samples == page.samplesperpixel > self._colour_samples
        self._alpha_at = samples - len(extras) + extras.index(kinds[0]) if self.alpha else None
        self._premultiplied = self.alpha and kinds[0] == _PREMULTIPLIED
        self.channels = samples - self.alpha + {PALETTE: 2, _CMYK: -1}.get(self.space, 0)
        self.lossy = page.compression in _LOSSY
        self.inverted = self.space == WHITE_IS_ZERO and page.dtype.kind in "bu"
        # tifffile turns YCbCr into RGB only as a part of decoding JPEG.
        converted = page.compression in _JPEG and page.planarconfig == 1
        self.needs_libtiff = self.space == _YCBCR and not converted

    def _check(self, samples: int) -> None:
        page, space = self._page, self.space
        name = getattr(page.photometric, "name", f"colour space {space}")
        if space == _CMYK and page.tags.valueof(_INK_SET, 1) != 1:
            problem = "inks other than CMYK"
        elif space not in _SAMPLES:
            problem = f"{name} values"
        elif page.samplesperpixel < _SAMPLES[space] or (space == _YCBCR and samples != 3):
            problem = f"{name} with {samples} sample(s) in a pixel"
        elif (space in (_YCBCR, _LAB) and page.bitspersample != 8) or (
            space in (PALETTE, _CMYK) and page.dtype.kind not in "bu"
        ):
            problem = f"{name} as {page.dtype}"
        else:
            return
        raise Unreadable(f"it holds {problem}, which packer cannot interpret; save it as RGB")

    @property
    def plain(self) -> bool:
        """Whether the samples are gray or RGB as they are stored, with no alpha."""
        return self.space in (_BLACK_IS_ZERO, _RGB) and not self.alpha

    @property
    def palette(self) -> np.ndarray:
        """(entries, 3) uint8. Some writers put 8-bit colours in the 16-bit table."""
        table = self._page.colormap if self.space == PALETTE else np.zeros((3, 0), np.uint8)
        return (table >> (8 if table.max(initial=0) > 255 else 0)).T.astype(np.uint8)

    def values(self, stored: np.ndarray, indices: bool) -> np.ndarray:
        """Gray or RGB, then any other channels, then alpha. `indices` keeps a mask's numbers."""
        bits = self._page.bitspersample
        if self.space != PALETTE and bits in ((1,) if indices else (1, 2, 4)):
            stored, bits = full_range(stored, 2**bits - 1), 8
        if self._alpha_at is None:
            return self._colours(stored, bits, indices)
        alpha, rest = stored[..., [self._alpha_at]], np.delete(stored, self._alpha_at, axis=2)
        if self._premultiplied:
            rest[..., : self._colour_samples] = _straight(rest[..., : self._colour_samples], alpha)
        return np.dstack([self._colours(rest, bits, indices), alpha])

    def _colours(self, stored: np.ndarray, bits: int, indices: bool) -> np.ndarray:
        colour, others = stored[..., : self._colour_samples], stored[..., self._colour_samples :]
        if self.space == PALETTE and not indices:
            table = self.palette if colour.itemsize == 1 else self._page.colormap.T
            colour = table[colour[..., 0]]
        elif self.space == _CMYK:
            light = ~colour[..., 3:] / opaque(colour.dtype)
            colour = np.rint(~colour[..., :3] * light).astype(colour.dtype)
        elif self.space == _LAB:
            lab = Image.frombytes("LAB", colour.shape[1::-1], colour.tobytes())
            colour = np.asarray(lab.convert("RGB"))
        elif self.inverted and not indices:
            return min(2**bits - 1, opaque(stored.dtype)) - stored
        else:
            return stored
        return np.dstack([colour, others])


def _straight(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    top = opaque(colours.dtype)
    wide = colours.astype(np.float64) * top / np.where(alpha == 0, np.inf, alpha)
    return wide if colours.dtype.kind == "f" else wide.clip(max=top)
