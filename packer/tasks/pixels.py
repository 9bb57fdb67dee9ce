"""From a decoded picture to the pixels that are stored: channels, dtype, orientation, size."""

import cv2
import numpy as np
import simplejpeg
import zstandard

from packer.errors import Unreadable
from packer.findings import Note
from packer.geometry.placement import Placement, place
from packer.planning.field_plan import FieldPlan
from packer.sources.source import Picture
from reader.errors import PackError
from reader.format import resample

_LUMA = np.array([19595, 38470, 7471])  # Pillow's weights, out of 65,536
MASK_PADDING = 255


def prepare(
    pixels: np.ndarray, picture: Picture, plan: FieldPlan, note: Note
) -> tuple[np.ndarray, Placement]:
    """The (H, W, C) picture in the field's dtype, resized but not yet padded."""
    pixels = _upright(pixels.reshape(*pixels.shape[:2], -1), picture.orientation)
    if pixels.shape[:2] != picture.size:
        raise Unreadable(f"its pixels are {pixels.shape[:2]}, but its header says {picture.size}")
    if plan.kind == "mask":
        pixels = _class_indices(_finite(pixels, plan, note), plan)
    else:
        pixels = pixels if plan.names else _channels(pixels, plan.channels)
        pixels = _converted(_finite(pixels, plan, note), picture, plan)
    placement = place(picture.size, plan.resize)
    if plan.resize:
        pixels = _resized(
            pixels, placement, "nearest" if plan.kind == "mask" else plan.resize.filter
        )
    return np.ascontiguousarray(pixels), placement


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.transpose(1, 0, 2) if orientation > 4 else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def _channels(pixels: np.ndarray, wanted: int) -> np.ndarray:
    have = pixels.shape[2]
    if have == wanted:
        return pixels
    colour = pixels[..., : 1 if have < 3 else 3]
    if wanted == 1 and have >= 3:
        luma = colour @ (_LUMA / 65536)
        colour = (luma if pixels.dtype.kind == "f" else np.floor(luma + 0.5))[..., None]
        return colour.astype(pixels.dtype)
    colour = np.broadcast_to(colour, (*pixels.shape[:2], min(wanted, 3)))
    if wanted < 4:
        return colour
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    alpha = pixels[..., -1:] if have == 2 else np.full_like(pixels[..., :1], opaque)
    return np.concatenate([colour, alpha], axis=2)


def _finite(pixels: np.ndarray, plan: FieldPlan, note: Note) -> np.ndarray:
    if pixels.dtype.kind != "f" or (finite := np.isfinite(pixels)).all():
        return pixels
    count = f"{pixels.size - np.count_nonzero(finite)} values"
    if plan.nonfinite == "error":
        raise Unreadable(
            f"{count} are NaN or Inf; set nonfinite to keep, or to the number to put in their place"
        )
    if plan.nonfinite == "keep":
        note("nonfinite_kept", count)
        return pixels
    note("nonfinite_replaced", count)
    return np.where(finite, pixels, np.float64(plan.nonfinite))


def _converted(pixels: np.ndarray, picture: Picture, plan: FieldPlan) -> np.ndarray:
    if plan.depth and picture.header.dtype != plan.depth and not picture.header.measured:
        if (pixels.dtype.name, plan.depth) == ("uint8", "uint16"):
            pixels = pixels * np.uint16(257)
        elif (pixels.dtype.name, plan.depth) == ("uint16", "uint8"):
            pixels = np.rint(pixels / 257)
    return narrowed(pixels, plan.dtype, "set dtype to a wider type")


def narrowed(pixels: np.ndarray, dtype: str, advice: str) -> np.ndarray:
    """In another dtype. A value that does not fit is an error."""
    if np.can_cast(pixels.dtype, dtype):
        return pixels.astype(dtype, copy=False)
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            result = pixels.astype(dtype)
        fits = np.array_equal(np.isfinite(result), np.isfinite(pixels))
    else:
        result = np.rint(pixels) if pixels.dtype.kind == "f" else pixels
        limits = np.iinfo(dtype)
        fits = limits.min <= float(result.min()) and float(result.max()) <= limits.max
    if not fits:
        low, high = np.nanmin(pixels), np.nanmax(pixels)
        raise PackError(f"its values, {low:g} to {high:g}, overflow {dtype}; {advice}")
    return result.astype(dtype, copy=False)


def _class_indices(pixels: np.ndarray, plan: FieldPlan) -> np.ndarray:
    first = pixels[..., :1]
    if pixels.shape[2] > 2 and (pixels[..., 1:3] != first).any():
        raise Unreadable("it is a colour picture; a mask must be a palette or gray file of indices")
    if first.dtype.kind == "f" and (first != np.rint(first)).any():
        raise Unreadable("it holds fractions; a mask holds whole class indices")
    if plan.map:
        before, first = first, first.astype(np.int64)
        for old, new in plan.map:
            first[before == old] = new
    return narrowed(first, plan.dtype, "set dtype to a wider type")


def _resized(pixels: np.ndarray, placement: Placement, filter: str) -> np.ndarray:
    (height, width), (top, left) = placement.scaled, placement.corner
    enlarges = height >= pixels.shape[0] and width >= pixels.shape[1]
    if enlarges and filter == "bilinear" and pixels.dtype == np.uint8 and pixels.shape[2] <= 4:
        # Four times as fast as Pillow, and within one level of it, as nothing needs antialiasing.
        pixels = cv2.resize(pixels, (width, height)).reshape(height, width, -1)
    else:
        pixels = resample.resize(pixels, placement.scaled, filter)
    return pixels[top : top + placement.size[0], left : left + placement.size[1]]


def padded(pixels: np.ndarray, size: tuple[int, int], plan: FieldPlan) -> np.ndarray:
    if pixels.shape[:2] == size:
        return pixels
    fill = MASK_PADDING if plan.kind == "mask" else 0
    canvas = np.full((*size, pixels.shape[2]), fill, pixels.dtype)
    canvas[: pixels.shape[0], : pixels.shape[1]] = pixels
    return canvas


def encoded(pixels: np.ndarray, plan: FieldPlan) -> np.ndarray:
    """The bytes that `reader.format.codecs` decodes."""
    if plan.storage == "zstd":  # a plane for each byte of a value: high bytes barely vary
        planes = pixels.reshape(-1, 1).view(np.uint8).T
        data = zstandard.compress(np.concatenate(list(planes)).data, level=1)
    elif max(pixels.shape) > 65500:
        raise PackError("a JPEG cannot be larger than 65,500 pixels a side; use storage: zstd")
    else:
        space, sampling = ("GRAY", "Gray") if plan.channels == 1 else ("RGB", "420")
        quality = plan.quality or 90
        data = simplejpeg.encode_jpeg(pixels, quality, space, sampling, fastdct=False)
    return np.frombuffer(data, np.uint8)
