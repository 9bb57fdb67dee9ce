"""From a decoded picture to the pixels that are stored: channels, dtype, orientation, size."""

import cv2
import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats.interface import opaque
from packer.geometry.placement import Placement, place, upright
from packer.planning.field_plan import LUMA, FieldPlan
from packer.sources.source import SourcePicture
from packer.tasks import dense
from packer.tasks.class_indices import class_indices
from reader.errors import PackError
from reader.format import resample

_LUMA = np.array([19595, 38470, 7471])  # Pillow's weights, out of 65,536
_HIGH_THRESHOLD = 32  # a lower one may choose among class indices
_VISIBLE = 1e-3  # of a picture's range of values


def prepare(
    pixels: np.ndarray, picture: SourcePicture, plan: FieldPlan, note: Note
) -> tuple[np.ndarray, Placement]:
    """The (H, W, C) picture in the field's dtype, resized but not yet padded."""
    pixels = upright(pixels.reshape(*pixels.shape[:2], -1), picture.orientation)
    if pixels.shape[:2] != picture.size:
        raise Unreadable(f"its pixels are {pixels.shape[:2]}, but its header says {picture.size}")
    header = picture.header
    if plan.kind == "mask" and not plan.alpha:
        pixels = pixels[..., : header.channels or 1]
        if LUMA in plan.conversions and pixels.shape[2] == 3:
            pixels = _colours(pixels, 1)
    elif plan.kind == "mask":
        pixels = pixels[..., -1:]
    elif plan.traits.dense:
        pixels = dense.values(pixels[..., : len(plan.names) or header.channels], header, plan, note)
    elif not plan.names:
        pixels = _channels(pixels, header.channels, plan)
    if plan.pads_nodata and header.nodata is not None:
        pixels = np.where(pixels == header.nodata, np.float64(plan.padding), pixels)
    pixels = _finite(pixels, plan, note)
    if plan.kind == "mask":
        # Among masks of 0 and 255, such a threshold would erase this one unseen.
        high = (plan.threshold or 0) >= _HIGH_THRESHOLD and not (plan.volume or header.lossy)
        if high and pixels.max() == 1:
            note("mask_erased", "its highest value is 1")
        pixels = narrowed(class_indices(pixels, plan), plan.dtype, "set dtype to a wider type")
    else:
        pixels = _converted(pixels, picture, plan, note)
    placement = place(picture.size, plan.resize)
    if plan.resize:
        # A blend with an unknown vector is unknown, and a sparse flow would have none left.
        blends = plan.traits.blends and not (plan.traits.dense and np.isnan(pixels).any())
        pixels = _resized(pixels, placement, plan.resize.filter if blends else "nearest")
        if plan.traits.follows:  # x, then y
            scale = placement.scale[: plan.channels]
            pixels = narrowed(pixels * scale, plan.dtype, "set dtype to a wider type")
    return np.ascontiguousarray(pixels), placement


def _channels(pixels: np.ndarray, have: int, plan: FieldPlan) -> np.ndarray:
    """`pixels` has `have` channels, and then maybe alpha."""
    if have == plan.channels and not plan.alpha:
        return pixels[..., :have]
    if not plan.request.alpha:
        return _colours(pixels[..., :have], plan.channels)
    if (have, pixels.shape[2], plan.channels) == (2, 2, 4):  # rgba declares the second as alpha
        have = 1
    if have + 1 == pixels.shape[2] == plan.channels:
        return pixels
    alpha = pixels[..., have:]
    alpha = alpha if alpha.size else np.full_like(pixels[..., :1], opaque(pixels.dtype))
    if plan.channels == 1:
        return alpha
    return np.concatenate([_colours(pixels[..., :have], plan.channels - 1), alpha], axis=2)


def _colours(pixels: np.ndarray, wanted: int) -> np.ndarray:
    have = pixels.shape[2]
    if have == wanted:
        return pixels
    if wanted == 1 and have >= 3:
        luma = pixels[..., :3] @ (_LUMA / 65536)
        luma = luma if pixels.dtype.kind == "f" else np.floor(luma + 0.5)
        return luma[..., None].astype(pixels.dtype)
    return np.broadcast_to(pixels[..., : 1 if have < 3 else 3], (*pixels.shape[:2], wanted))


def _finite(pixels: np.ndarray, plan: FieldPlan, note: Note) -> np.ndarray:
    if pixels.dtype.kind != "f" or (finite := np.isfinite(pixels)).all():
        return pixels
    count = f"{pixels.size - np.count_nonzero(finite)} values"
    if plan.nonfinite == "error":
        raise Unreadable(
            f"{count} are NaN or Inf; set nonfinite to keep, or to the number to put in their place"
        )
    if plan.nonfinite == "keep":
        if plan.traits.dense:
            note("unknown_kept", f"{np.count_nonzero(~finite[..., 0]):,} pixels of a {plan.kind}")
        else:
            note("nonfinite_kept", count)
        return pixels
    note("nonfinite_replaced", count)
    return np.where(finite, pixels, np.float64(plan.nonfinite))


def _converted(
    pixels: np.ndarray, picture: SourcePicture, plan: FieldPlan, note: Note
) -> np.ndarray:
    if plan.depth and picture.header.dtype != plan.depth and not picture.header.measured:
        if (pixels.dtype.name, plan.depth) == ("uint8", "uint16"):
            pixels = pixels * np.uint16(257)
        elif (pixels.dtype.name, plan.depth) == ("uint16", "uint8"):
            pixels = np.rint(pixels / 257)
    result = narrowed(pixels, plan.dtype, "set dtype to a wider type")
    if "float" in picture.header.dtype and "int" in plan.dtype:
        low, high = float(pixels.min()), float(pixels.max())
        if np.abs(result - pixels).max() > _VISIBLE * max(high - low, 1):
            note("dtype_rounded", f"{low:g} to {high:g}")
    return result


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
    canvas = np.full((*size, pixels.shape[2]), plan.traits.fill, pixels.dtype)
    canvas[: pixels.shape[0], : pixels.shape[1]] = pixels
    return canvas
