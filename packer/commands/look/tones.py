"""Any pixel field as 8-bit RGB for the eye."""

import colorsys

import cv2
import numpy as np

from packer.commands.look.samples import is_known
from reader.format.manifest import Field

Window = tuple[float, float]
SOFT_TISSUE = (-160.0, 240.0)
_AIR = -500  # only Hounsfield units go below it
# Middlebury's colour wheel: its corners, and the steps at which they stand.
_HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
_HUE_STEPS = (0, 15, 21, 25, 36, 49, 55)


def colour(number: int) -> tuple[int, int, int]:
    """Neighbouring numbers get distant hues."""
    red, green, blue = colorsys.hsv_to_rgb((number * 0.618034 + 0.08) % 1, 0.75, 1)
    return int(red * 255), int(green * 255), int(blue * 255)


def mask_colours(mask: np.ndarray) -> np.ndarray:
    """0 is black, and 255 white."""
    values, places = np.unique(mask, return_inverse=True)
    table = [{0: (0, 0, 0), 255: (255, 255, 255)}.get(v) or colour(v) for v in values.tolist()]
    return np.array(table, np.uint8)[places.reshape(mask.shape)]


def shown(
    pixels: np.ndarray, field: Field, window: Window | None = None, channel: int | None = None
) -> np.ndarray:
    """(H, W, C) in source units to (H, W, 3) uint8. A volume is shown one `channel` at a time.

    In an image, NaN and Inf are magenta. Unknown vectors and the holes of a depth map are black.
    """
    if field.traits.dense:
        known, rgb = is_known(pixels, field), np.zeros((*pixels.shape[:2], 3), np.uint8)
        if known.any():
            values, vectors = pixels[known].astype(float), field.traits.follows == "vectors"
            rgb[known] = _wheel(values) if vectors else _scale(values[:, :1])
        return rgb
    pixels = pixels if channel is None else pixels[..., channel, None]
    how = field.normalize
    plain = field.display == "plain" and not (
        window or field.is_volume or (how and how.method == "window")
    )
    if plain and pixels.dtype.name == field.dtype == "uint8" and pixels.shape[2] == 3:
        return pixels.copy()
    with np.errstate(invalid="ignore"):
        values = pixels[..., : 3 if pixels.shape[2] >= 3 else 1].astype(np.float64)
    finite = np.isfinite(values).all(axis=2)
    values[~finite] = 0
    if field.display == "linear" and not window:
        values = tone_mapped(values)
    else:
        low, high = window or _window(values[finite], field, channel or 0)
        values = ((values - low) / (high - low or 1)).clip(0, 1)
    values = 1 - values if field.display == "inverted" else values
    rgb = np.broadcast_to(np.rint(values * 255), (*values.shape[:2], 3)).astype(np.uint8)
    rgb[~finite] = (255, 0, 255)
    return rgb


def _wheel(vectors: np.ndarray) -> np.ndarray:
    """(N, 2) to (N, 3). The hue is the direction, and the longest vector has the full colour."""
    lengths = np.hypot(*vectors.T)[:, None]
    steps = (np.arctan2(-vectors[:, 1], -vectors[:, 0]) / np.pi + 1) / 2 * (_HUE_STEPS[-1] - 1)
    hues = np.transpose([np.interp(steps, _HUE_STEPS, primary) for primary in _HUES.T])
    return np.asarray(np.rint(255 * (1 - lengths / (lengths.max() or 1) * (1 - hues))))


def _scale(depths: np.ndarray) -> np.ndarray:
    """(N, 1) to (N, 3), from blue to red. Turbo's ends are left out, as they are all but black."""
    low, high = np.percentile(depths, [1, 99])
    levels = 20 + 220 * ((depths - low) / (high - low or 1)).clip(0, 1)
    return cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_TURBO)[:, 0, ::-1]


def _window(values: np.ndarray, field: Field, channel: int) -> Window:
    how, seen = field.normalize, field.statistics
    if how and how.method == "window":
        return how.window
    if field.is_volume and values.size:
        return SOFT_TISSUE if _is_ct(field, channel) else _percentile_range(values)
    if field.dtype == "uint8" or not (seen and values.size):
        return 0, 255
    if field.display == "ct" and seen.min < _AIR:
        return SOFT_TISSUE
    if field.dtype == "uint16" and seen.max > 2**15:
        return 0, 65535
    low = float(values.min())
    return min(low, 0) if field.dtype == "uint16" else low, float(np.percentile(values, 99.8))


def _is_ct(field: Field, channel: int) -> bool:
    """NIfTI does not name its modality. MR that dips as low as air is bright on average."""
    seen = field.statistics
    if not (field.display == "ct" and seen and seen.min < _AIR):
        return False
    return seen.mean[channel] < (SOFT_TISSUE[1] if field.channels == 1 else 0)


def _percentile_range(values: np.ndarray) -> Window:
    low, high = np.percentile(values, [0.2, 99.8]).tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def tone_mapped(light: np.ndarray) -> np.ndarray:
    """Reinhard's operator, with the geometric mean at middle gray, then a display gamma."""
    light = light.clip(0)
    lit = light[light > 0]
    light = light * (0.25 / np.exp(np.log(lit).mean())) if lit.size else light
    return (light / (1 + light)) ** (1 / 2.2)
