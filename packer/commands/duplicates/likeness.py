"""Whether two pictures look the same: a short signature to search by, and a closer check."""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 64  # of a thumbnail
_FREQUENCIES = 10  # along each side; the signature has all but the mean
SIGNATURE = _FREQUENCIES**2 - 1
# A photo's coefficients fall with their frequency. Unweighted, the first few would decide alone.
_WEIGHTS = np.hypot(*np.indices((_FREQUENCIES,) * 2, np.float32)).ravel()[1:]
_FLAT = 1.5 / 255  # of white: the contrast of noise

LEAST_COSINE = 0.9  # between the signatures of a picture and its copy
# Copies of photos differ by about 0.03, most frames of a video by 0.4 to 1, other photos by over 2.
_MOST_DIFFERENCE = 0.2
_MOST_IN_VOLUMES = 0.5  # resampling moves their far sides by up to half a voxel
_MOST_TINT = 0.2
_EDGE = 4  # pixels of a thumbnail that what is left of padding may darken


class Thumbnail(NamedTuple):
    pixels: np.ndarray  # (SIDE, SIDE) gray or (SIDE, SIDE, 3) RGB float32, with white at about 1
    size: tuple[int, int]  # of the picture that it was made from
    trimmed: bool = False  # its right and bottom edges were guessed, and may be a pixel off
    volume: bool = False

    @property
    def gray(self) -> np.ndarray:
        return (
            self.pixels if self.pixels.ndim == 2 else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)
        )


def signature(thumbnail: Thumbnail) -> np.ndarray | None:
    """The lowest frequencies as a vector of length 1, or None for a flat picture."""
    gray = thumbnail.gray
    if cv2.meanStdDev(gray)[1].item() < _FLAT:
        return None
    vector = cv2.dct(gray)[:_FREQUENCIES, :_FREQUENCIES].ravel()[1:] * _WEIGHTS
    return np.asarray(vector / (np.linalg.norm(vector) or 1))


def look_the_same(first: Thumbnail, second: Thumbnail) -> bool:
    most = _MOST_IN_VOLUMES if first.volume else _MOST_DIFFERENCE
    alike = first.volume == second.volume and difference(first, second) <= most
    return alike and tint(first, second) <= _MOST_TINT


def difference(first: Thumbnail, second: Thumbnail) -> float:
    """Where the two differ most, in units of their contrast.

    Saving again spreads a small error evenly, whereas what has moved between two frames of a video
    differs much in one place. Small pictures are compared more coarsely.
    """
    down, along = (max(0.8, 1.5 * SIDE / side) for side in map(min, first.size, second.size))
    blurred = (cv2.GaussianBlur(one.gray, (0, 0), along, sigmaY=down) for one in (first, second))
    a, b = map(_standard, blurred)
    rest = _unexplained(a, b) if first.trimmed or second.trimmed else a - b
    return float(cv2.blur(np.square(rest), (3, 3)).max()) ** 0.5


def _unexplained(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What is left of `a - b` once one is stretched a little, away from the top left corner."""
    a, b = a[:-_EDGE, :-_EDGE], b[:-_EDGE, :-_EDGE]
    (down, along), (y, x) = np.gradient(a + b), np.indices(a.shape)
    causes = np.reshape([down * y, along * x, a + b, np.ones_like(a)], (4, -1)).T
    amounts = np.linalg.lstsq(causes, (a - b).ravel(), rcond=None)[0]
    return np.asarray(a - b - (causes @ amounts).reshape(a.shape))


def tint(first: Thumbnail, second: Thumbnail) -> float:
    """How far the colours of large areas differ, once both are equally bright."""
    coloured = first.pixels.ndim == second.pixels.ndim
    areas = [
        cv2.resize(one.pixels if coloured else one.gray, (4, 4), interpolation=cv2.INTER_AREA)
        for one in (first, second)
    ]
    a, b = (area / (np.sqrt(np.square(area).mean()) or 1) for area in areas)
    return float(np.abs(a - b).max())


def _standard(gray: np.ndarray) -> np.ndarray:
    mean, deviation = (value.item() for value in cv2.meanStdDev(gray))
    return np.asarray((gray - mean) / (deviation or 1))
