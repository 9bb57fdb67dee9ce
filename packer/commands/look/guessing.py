"""What a key of a plain batch holds, judged by its name, shapes and values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from packer.commands.look import predictions
from packer.commands.look.scene import Sample
from packer.planning.normalization import IMAGENET
from reader.errors import PackError
from reader.format.manifest import Field, Normalization, Statistics

Array = np.ndarray
_MeanAndStd = tuple[float | tuple[float, ...], float | tuple[float, ...]]
# The usual normalizations of 8-bit pictures as mean and std.
_UNIT, _CENTRED, _NONE = (0, 1), (0.5, 0.5), (0, 1 / 255)
_PIXELS_JUDGED = 4096  # of each picture
_MOST_CHANNELS = 4


def holds_volumes(sample: Sample) -> bool:
    """By its affine; without one, by an axis where a clip would have its few channels."""
    shapes = [shape for value in sample.values() if len(shape := getattr(value, "shape", ())) > 2]
    if getattr(sample.get("affine"), "shape", ()) == (4, 4):
        sides = [shape for shape in shapes if len(shape) == 4 or min(shape) > _MOST_CHANNELS]
        return bool(sides)
    deep = [shape for shape in shapes if len(shape) == 4]
    if getattr(sample.get("image"), "ndim", 0) == 4:  # a clip's logits may have many channels
        deep = [sample["image"].shape]
    return any(min(shape[1:]) > _MOST_CHANNELS for shape in deep)


def clip_length(sample: Sample) -> int | None:
    stacks = [value for value in sample.values() if getattr(value, "ndim", 0) == 4]
    return len(stacks[0]) if stacks and not holds_volumes(sample) else None


def volume_of(name: str, value: object, tensor: bool) -> tuple[Field, Array] | None:
    """A field for one key of a sample of volumes, and its value as (D, H, W) or (D, H, W, C)."""
    if not (isinstance(value, Array) and value.dtype.kind in "biuf" and value.ndim in (3, 4)):
        return None
    voxels = value[..., None] if value.ndim == 3 else np.moveaxis(value, 0 if tensor else 3, 3)
    whole = value.ndim == 3 and value.dtype.kind != "f" and name != "image"
    if voxels.shape[3] == 1 and (whole or "mask" in name or "label" in name):
        return Field("mask", "int32", (None,) * 3), predictions.decided([voxels[..., 0]])[0]
    if predictions.has_word(name, "mask", "label", "logits"):
        return Field("mask", "int32", (None,) * 3), voxels.argmax(axis=3)
    some = np.nan_to_num(voxels[::3, ::3, ::3].reshape(-1, voxels.shape[3]).astype(np.float64))
    seen = Statistics(some.min(), some.max(), tuple(some.mean(axis=0)), ())
    shape = (None, None, None, voxels.shape[3])
    return Field("image", "float32", shape, statistics=seen, display="ct"), voxels


def field_of(name: str, values: list[Any], tensors: bool) -> tuple[Field, list[Array]] | None:
    """A field for one key of all samples and its values as it is drawn, or None to pass it over."""
    if not all(isinstance(value, Array) and value.dtype.kind in "biuf" for value in values):
        return None
    kind = _kind(name, values, tensors) if len({value.ndim for value in values}) == 1 else None
    if kind in ("image", "flow", "depth"):
        values = [v.transpose(1, 2, 0) if tensors and v.ndim == 3 else v for v in values]
        values = [np.atleast_3d(value) for value in values]
        return _image(values) if kind == "image" else (Field(kind, "float32"), values)
    if kind == "keypoints" and values[0].shape[-1] == 2:
        values = [np.dstack([points, points.any(axis=-1)]) for points in values]
    elif kind in ("mask", "instance_masks"):
        values = predictions.decided(values)
    elif kind == "boxes" and _are_shares(np.concatenate(values)):
        raise PackError(f"{name!r} must be x1, y1, x2, y2 in pixels to be drawn, not from 0 to 1")
    listed = name == "labels" and values[0].ndim == 1 and values[0].dtype.kind != "f"
    per_instance = listed if kind == "label" else kind != "mask"
    return (Field(kind, "float32", per_instance=per_instance), values) if kind else None


def _are_shares(boxes: Array) -> bool:
    return bool(0 < boxes.max(initial=0) <= 1 and (boxes % 1).any())


def _kind(name: str, values: list[Array], tensors: bool) -> str | None:
    shape, floats = values[0].shape, values[0].dtype.kind == "f"
    if name in ("label", "labels") and len(shape) < 2:
        return "label"
    if name in ("scores", "iscrowd") and len(shape) == 1:
        return "array"
    if len(shape) in (2, 3) and "mask" not in name and values[0].dtype != bool:
        channels, *sides = (1, *shape) if len(shape) == 2 else shape if tensors else shape[::-1]
        if channels == 2 and "flow" in name and floats and _wide(sides):
            return "flow"
        if channels == 1 and ("depth" in name or "disp" in name) and _wide(sides):
            return "depth"
    if len(shape) == 2:
        if shape[1] == 4 and "box" in name:
            return "boxes"
        if name == "image" and not tensors:
            return "image"
        labelled = "mask" in name or (_wide(shape) and not floats)
        return "mask" if labelled and min(shape) else None
    if len(shape) != 3:
        return None
    if shape[2] in (2, 3) and "point" in name:
        return "keypoints"
    if "masks" in name or (values[0].dtype == bool and tensors):
        return "instance_masks"
    if not all(value.size for value in values):
        return None
    channels, *sides = shape if tensors else shape[::-1]
    return "image" if name == "image" or (channels <= _MOST_CHANNELS and _wide(sides)) else None


def _wide(sides: Sequence[int]) -> bool:
    """Whether both sides are too long to be coordinates or channels."""
    return min(sides) > 4


def _image(pictures: list[Array]) -> tuple[Field, list[Array]]:
    eight_bits = Field("image", "uint8")
    if pictures[0].dtype == np.uint8:
        return eight_bits, pictures
    steps = [max(int((p.shape[0] * p.shape[1] / _PIXELS_JUDGED) ** 0.5), 1) for p in pictures]
    thinned = [p[::step, ::step, :3] for p, step in zip(pictures, steps, strict=True)]
    channels = 3 if all(p.shape[2] == 3 for p in thinned) else 1
    pixels = np.concatenate([p[..., :channels].reshape(-1, channels) for p in thinned])
    # Padding and erased parts are 0 under any normalization, so they tell nothing.
    pixels = pixels[np.isfinite(pixels).all(axis=1) & pixels.any(axis=1)].astype(np.float64)
    if not pixels.size:
        return eight_bits, pictures
    if usual := _normalization(pixels):
        return eight_bits, [_levels(picture[..., :channels], usual) for picture in pictures]
    if channels == 1 and pixels.min() < -500:
        seen = Statistics(pixels.min(), pixels.max(), (), ())
        return Field("image", "float32", statistics=seen, display="ct"), pictures
    low, high = np.percentile(pixels, [0.2, 99.8]).tolist()
    window = Normalization("window", window=(min(low, 0), high))
    return Field("image", "float32", normalize=window), pictures


def _levels(values: Array, normalization: _MeanAndStd) -> Array:
    mean, std = normalization
    return (values * np.array(std) + mean) * 255


def _normalization(pixels: Array) -> _MeanAndStd | None:
    """The one that gives whole levels of 0..255 back, or else the narrowest that holds the values.

    Mixed pictures and bfloat16 have no whole levels. A few values may lie outside, as noise does.
    """
    usual: list[_MeanAndStd] = [_UNIT, _CENTRED, *[IMAGENET] * (pixels.shape[1] == 3)]
    usual += [_NONE] if pixels.max() > 32 else []
    undone = [(one, _levels(pixels, one)) for one in usual]
    holding = [(one, x) for one, x in undone if np.mean((x > -2) & (x < 257)) > 0.98]
    whole = [one for one, x in holding if np.mean(np.abs(x - np.rint(x)) < 0.1) > 0.9]
    signed = pixels.min() < 0
    likely = [one for one, _ in holding if signed or one in (_UNIT, _NONE)]
    return next(iter(whole + likely), None)
