"""Where a picture lands under `resize`. It is decided once, then applied to each field by kind."""

from typing import NamedTuple

import numpy as np

from packer.recipe.keys import ResizeKeys

Size = tuple[int, int]
ROUNDING = 0.5  # pixels by which an annotation may miss an edge, as exporters round


class Placement(NamedTuple):
    """The `original` is scaled to `scaled`, and `size` is cut from that at `corner` or padded."""

    original: Size
    scaled: Size
    size: Size
    corner: Size = (0, 0)

    @property
    def valid(self) -> Size:
        return min(self.scaled[0], self.size[0]), min(self.scaled[1], self.size[1])

    @property
    def crops(self) -> bool:
        return self.valid != self.scaled

    @property
    def pads(self) -> bool:
        return self.valid != self.size

    @property
    def scale(self) -> np.ndarray:
        """As x, y."""
        return np.array([self.scaled[1] / self.original[1], self.scaled[0] / self.original[0]])

    @property
    def offset(self) -> np.ndarray:
        return np.array([-self.corner[1], -self.corner[0]], float)


def place(original: Size, resize: ResizeKeys | None) -> Placement:
    if resize is None:
        return Placement(original, original, original)
    height, width = original
    if resize.size and resize.fit == "stretch":
        return Placement(original, resize.size, resize.size)
    if resize.size and resize.fit == "crop":  # as torchvision's Resize, then its CenterCrop
        high, wide = resize.size
        scaled = max(high, height * wide // width), max(wide, width * high // height)
        corner = round((scaled[0] - high) / 2), round((scaled[1] - wide) / 2)
        return Placement(original, scaled, resize.size, corner)
    if resize.short_side:  # rounds down, as torchvision does
        short, long = resize.short_side, int(resize.short_side * max(original) / min(original))
        if resize.max_side and long > resize.max_side:
            short, long = max(1, int(resize.max_side * short / long)), resize.max_side
        scaled = (short, long) if height <= width else (long, short)
        return Placement(original, scaled, scaled)
    box = resize.size or (resize.long_side or 1,) * 2
    factor = min(box[0] / height, box[1] / width)
    scaled = max(1, round(height * factor)), max(1, round(width * factor))
    return Placement(original, scaled, resize.size or scaled)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """(H, W, C) pixels under one of EXIF's eight orientations."""
    pixels = pixels.transpose(1, 0, 2) if orientation > 4 else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
