"""Decodes a few pictures of a field before the build, and says what their values are like."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from packer.output.catalog import Noted
from packer.output.moments import Moments
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.runners.heartbeat import Heartbeat
from packer.sources.source import SourcePicture
from packer.tasks import tones
from reader.errors import PackError

_MANY_BLENDS = 8  # values
_FEW_CLASSES = 32
_FEW_TONES = 3
_IN_REGIONS = 0.7  # of the pixels that are not background
_MOST_PIXELS = 1 << 20  # that are judged of a picture


class SamplingTask(NamedTuple):
    plan: FieldPlan
    pictures: Sequence[SourcePicture]
    as_classes: bool  # judge whether an image's values are those of a mask


class Seen(Struct, array_like=True):
    """Of one picture. One that cannot be read has no moments; its shard's task will say why."""

    moments: Moments
    notes: list[Noted] = []
    blends: int = 0  # of a mask: see `blends`
    indices: bool = False  # it has a few whole values, and is gray or made of regions; or few tones
    regions: bool = False  # it has whole values, which are few, or lie in regions or in tones


def run(task: SamplingTask, heartbeat: Heartbeat) -> list[Seen]:
    from packer.tasks.prepared import Decoder  # here, since a process that only plans needs none

    decoder, seen = Decoder(task.plan), []
    for done, picture in enumerate(task.pictures):
        opening = partial(heartbeat.at, done)
        try:
            measures, pixels, *_ = decoder(picture, opening)
        except (PackError, MemoryError):
            seen.append(Seen(Moments(), blends=_blends_in_file(picture, task.plan, opening)))
            continue
        one = Seen(measures.moments, measures.notes)
        if task.plan.colours:
            one.blends = _blends_in_file(picture, task.plan, opening)
        elif task.plan.kind == "mask":
            one.blends = blends(pixels[..., 0])
        elif task.as_classes:
            one.indices, one.regions = _like_classes(pixels, picture.header.lossy)
        seen.append(one)
    return seen


def _blends_in_file(picture: SourcePicture, plan: FieldPlan, opening: Callable[[str], None]) -> int:
    """Of a colour mask, whose indices would not show them, or which has none because of them."""
    from packer.tasks.prepared import Decoder

    header = picture.header
    coloured = plan.kind == "mask" and (plan.colours or header.channels == 3)
    if not coloured or plan.volume or plan.alpha or header.lossy or plan.threshold is not None:
        return 0
    as_image = structs.replace(plan, kind="image", channels=3, resize=None, classes=())
    try:
        return colour_blends(Decoder(as_image)(picture, opening).pixels)
    except (PackError, MemoryError):
        return 0


def colour_blends(pixels: np.ndarray) -> int:
    """`blends`, in the channel of (H, W, C) that has most."""
    return max(blends(np.ascontiguousarray(channel)) for channel in pixels.transpose(2, 0, 1))


def blends(mask: np.ndarray) -> int:
    """How many values lie only on slopes between regions, if they are too many to be classes."""
    mask = _fullest(mask) if mask.ndim == 3 else mask
    corner, flat = mask[1:, 1:], _flat(mask)
    if 2 * flat.sum() <= flat.size or min(mask.shape) < 3:
        return 0
    solid = np.unique(corner[flat])
    height, width = mask.shape
    around = [mask[y : height - 2 + y, x : width - 2 + x] for y in range(3) for x in range(3)]
    inner = around[4]
    # A tiny object is a peak or a pit, and a blend is neither.
    slope = (np.minimum.reduce(around) < inner) & (inner < np.maximum.reduce(around))
    thin = np.setdiff1d(inner[slope], solid)
    thin = thin[(solid[0] < thin) & (thin < solid[-1])]
    grays = solid.tolist() == [0, MASK_PADDING] and len(thin) > 2 and thin[-1] > 127
    many = len(thin) >= max(_MANY_BLENDS, 2 * len(solid))
    return len(thin) if grays or many or _are_quarters(thin, solid) else 0


def _are_quarters(thin: np.ndarray, solid: np.ndarray) -> bool:
    """Halving a mask of two values leaves only three blends."""
    if (len(thin), len(solid)) != (3, 2) or np.ptp(solid) < tones.CONTRAST:
        return False
    return bool(np.abs(thin - np.linspace(solid[0], solid[1], 5)[1:-1]).max() <= 1)


def _fullest(volume: np.ndarray) -> np.ndarray:
    return np.asarray(max(volume, key=np.count_nonzero))


def _flat(values: np.ndarray) -> np.ndarray:
    """(H - 1, W - 1): the squares of 2 x 2 that have one value."""
    corner = values[1:, 1:]
    same = (corner == values[:-1, 1:]) & (corner == values[1:, :-1]) & (corner == values[:-1, :-1])
    return np.asarray(same)


def _like_classes(pixels: np.ndarray, lossy: bool) -> tuple[bool, bool]:
    """`Seen.indices` and `Seen.regions`, of (H, W, C) or (D, H, W, C)."""
    pixels = _fullest(pixels) if pixels.ndim == 4 else pixels
    found = tones.tones_of(pixels[..., :3], lossy)
    step = int((pixels[..., 0].size / _MOST_PIXELS) ** 0.5) + 1
    pixels = pixels[::step, ::step, :3]
    if not (np.isfinite(pixels).all() and (pixels == np.rint(pixels)).all()):
        return False, False
    gray = bool((pixels == pixels[..., :1]).all())
    codes = pixels[..., 0] if gray else pixels @ 65536.0 ** np.arange(pixels.shape[2])
    values, counts = np.unique(codes, return_counts=True)
    small = gray and bool(np.isin(values, [*range(_FEW_CLASSES), MASK_PADDING]).all())
    few = small or len(values) <= min(_FEW_CLASSES, codes.size // 8)
    shown = codes[1:, 1:] != values[counts.argmax()]
    solid = bool(_flat(codes)[shown].sum() >= _IN_REGIONS * max(shown.sum(), 1))
    two_tones = lossy and bool(np.mean((pixels < 16) | (pixels > 239)) > 0.99)
    toned = tones.contrast(found)
    lines = pixels.dtype == np.uint8 and tones.black_and_bright(pixels)
    indices = (few and (gray or solid)) or (toned and len(found) <= _FEW_TONES)
    return indices, few or solid or two_tones or toned or lines
