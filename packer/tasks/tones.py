"""The colours of a picture's even regions, which outlast compression and antialiasing."""

from collections.abc import Mapping

import numpy as np

Tones = dict[int, int]  # pixels by 0xRRGGBB, the commonest first

CONTRAST = 48  # levels between colours that are plainly different
_LOSSY_NOISE, _EXACT_NOISE = 12, 2  # levels by which an even region varies
_MOST_TONES = 32
_MOST_PIXELS = 1 << 19  # that are judged
_LEAST_PIXELS = 4  # of a tone
_EVEN = 0.4  # of a picture
_AT_TONE = 0.7  # of the even pixels around a tone; in a gradient it is a quarter
_IN_REGIONS = 0.5  # of the pixels that are not background
_EVEN_OBJECTS = 0.15  # of those
_RINGING = 8  # pixels from an edge
_SMOOTH = 0.9  # of the pixels beyond that
_SQUARE = np.ones((3, 3), np.uint8)


def levels_of(colours: object) -> np.ndarray:
    """(..., 3), from 0xRRGGBB."""
    return np.asarray(colours, np.int32)[..., None] >> np.array([16, 8, 0]) & 255


def packed_colours(pixels: np.ndarray) -> np.ndarray:
    """(H, W) of 0xRRGGBB, from gray or RGB."""
    red, green, blue = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).transpose(2, 0, 1)
    return np.asarray(red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue)


def tones_of(pixels: np.ndarray, lossy: bool) -> Tones:
    """Of (H, W, C), in 8 bits. There are none if it is shaded or textured, as a photo is."""
    import cv2  # which a process that only plans does without

    if pixels.dtype == np.uint16 and pixels.max() == np.iinfo(np.uint16).max:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        return {}
    step = int((pixels[..., 0].size / _MOST_PIXELS) ** 0.5) + 1
    picture, noise = np.ascontiguousarray(pixels[::step, ::step]), _noise(lossy)
    picture = np.atleast_3d(cv2.medianBlur(picture, 3) if lossy else picture)
    even = _highest(np.atleast_3d(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _SQUARE))) <= noise
    if even.mean() < _EVEN:
        return {}
    packed = packed_colours(picture)
    tones = _peaks(*np.unique(packed[even], return_counts=True), noise)
    if not tones or (lossy and _grainy(packed, even, tones, step)):
        return {}
    colours, counts = np.unique(packed, return_counts=True)
    levels = levels_of(colours)
    background, *others = (_distance(levels, tone) <= 2 * noise for tone in tones)
    in_regions = counts[np.any(others, axis=0) & ~background].sum()
    shown, level = counts[~background].sum(), sum(list(tones.values())[1:])
    return tones if in_regions >= _IN_REGIONS * shown and level >= _EVEN_OBJECTS * shown else {}


def joined(tones: Mapping[int, int], lossy: bool) -> Tones:
    """Several pictures' tones, with those that are alike as one."""
    result: Tones = {}
    for tone in sorted(tones, key=lambda tone: -tones[tone]):
        alike = (t for t in result if _distance(levels_of(t), tone) <= 3 * _noise(lossy))
        first = next(alike, tone)
        result[first] = result.get(first, 0) + tones[tone]
    return result


def contrast(tones: Tones) -> bool:
    """Whether some are plainly different."""
    return bool(tones) and bool(np.ptp(levels_of(list(tones)), axis=0).max() >= CONTRAST)


def black_and_bright(pixels: np.ndarray) -> bool:
    """As a drawing of lines that are too thin to have a tone is, and a dark photo is not."""
    dark, dim, half, _, bright = np.histogram(_highest(pixels), [0, 32, 64, 192, 224, 256])[0]
    return bool(dark + bright > 0.9 * pixels[..., 0].size and 2 * min(dark, bright) > dim + half)


def _peaks(colours: np.ndarray, counts: np.ndarray, noise: int) -> Tones:
    tones: Tones = {}
    levels, at_tone = levels_of(colours), []
    while len(counts):
        distance = _distance(levels, tone := int(colours[counts.argmax()]))
        near = distance <= 3 * noise
        if counts[near].sum() < _LEAST_PIXELS:
            break
        tones[tone] = int(counts[near].sum())
        at_tone.append(counts[distance <= noise * 3 // 4].sum())
        if len(tones) > _MOST_TONES:
            return {}
        colours, counts, levels = colours[~near], counts[~near], levels[~near]
    around = list(tones.values())
    # The background is judged apart, since it would outweigh a shaded object.
    parts = slice(1), slice(1, None)
    return tones if all(sum(at_tone[p]) >= _AT_TONE * sum(around[p]) for p in parts) else {}


def _grainy(packed: np.ndarray, even: np.ndarray, tones: Tones, step: int) -> bool:
    """Compression leaves a drawn region as it is, but for the ringing along its edges."""
    import cv2

    reach = 2 * -(-_RINGING // step) + 1
    inner = cv2.erode(even.view(np.uint8), np.ones((reach, reach), np.uint8)).view(bool)
    colours, counts = np.unique(packed[inner], return_counts=True)
    exact = np.any([_distance(levels_of(colours), tone) <= _EXACT_NOISE for tone in tones], axis=0)
    return bool(counts[exact].sum() < _SMOOTH * counts.sum())


def _noise(lossy: bool) -> int:
    return _LOSSY_NOISE if lossy else _EXACT_NOISE


def _distance(levels: np.ndarray, colour: int) -> np.ndarray:
    return _highest(np.abs(levels - levels_of(colour)))


def _highest(levels: np.ndarray) -> np.ndarray:
    """Of the channels."""
    return np.asarray(np.maximum.reduce(list(np.moveaxis(levels, -1, 0))))
