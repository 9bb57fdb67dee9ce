"""Any pixel field as 8-bit RGB for the eye."""

import colorsys

import numpy as np

from reader.format.manifest import Field

Window = tuple[float, float]
SOFT_TISSUE = (-160.0, 240.0)


def colour(number: int) -> tuple[int, int, int]:
    """Neighbouring numbers get distant hues."""
    red, green, blue = colorsys.hsv_to_rgb((number * 0.618034 + 0.08) % 1, 0.75, 1)
    return int(red * 255), int(green * 255), int(blue * 255)


def mask_colours(mask: np.ndarray) -> np.ndarray:
    """0 is black, and 255 white."""
    values, places = np.unique(mask, return_inverse=True)
    table = [{0: (0, 0, 0), 255: (255, 255, 255)}.get(v) or colour(v) for v in values.tolist()]
    return np.array(table, np.uint8)[places.reshape(mask.shape)]


def shown(pixels: np.ndarray, field: Field, window: Window | None = None) -> np.ndarray:
    """(H, W, C) in source units to (H, W, 3) uint8. NaN and Inf are magenta."""
    with np.errstate(invalid="ignore"):
        values = pixels[..., : 3 if pixels.shape[2] >= 3 else 1].astype(np.float64)
    finite = np.isfinite(values).all(axis=2)
    values[~finite] = 0
    if field.display == "linear" and not window:
        values = _tone_mapped(values)
    else:
        low, high = window or _window(values[finite], field)
        values = ((values - low) / (high - low or 1)).clip(0, 1)
    values = 1 - values if field.display == "inverted" else values
    rgb = np.broadcast_to(np.rint(values * 255), (*values.shape[:2], 3)).astype(np.uint8)
    rgb[~finite] = (255, 0, 255)
    return rgb


def _window(values: np.ndarray, field: Field) -> Window:
    how, seen = field.normalize, field.statistics
    if how and how.method == "window":
        return how.window
    if field.dtype == "uint8" or not (seen and values.size):
        return 0, 255
    if field.display == "ct" and seen.min < -500:  # air is there, so these are Hounsfield units
        return SOFT_TISSUE
    if field.dtype == "uint16" and seen.max > 2**15:
        return 0, 65535
    return min(float(values.min()), 0) if field.dtype == "uint16" else float(values.min()), float(
        np.percentile(values, 99.8)
    )


def _tone_mapped(light: np.ndarray) -> np.ndarray:
    """Reinhard's operator, with the geometric mean at middle gray, then a display gamma."""
    light = light.clip(0)
    lit = light[light > 0]
    light = light * (0.25 / np.exp(np.log(lit).mean())) if lit.size else light
    return (light / (1 + light)) ** (1 / 2.2)
