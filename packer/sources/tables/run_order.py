"""Whether runs go down the columns or along the rows, as far as the data shows it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from packer import formats
from packer.findings import ignore
from packer.formats.interface import DecodeRequest
from packer.geometry import masks
from packer.geometry.placement import Size
from packer.recipe.table_keys import RunOrder
from packer.sources.source import SourcePicture, read_unchanged
from packer.sources.tables.run_lengths import counts_of
from reader.errors import PackError

_ORDERS: tuple[RunOrder, RunOrder] = ("columns", "rows")
_STREAKY = 1.8  # times as long an outline
_ENOUGH = 32  # pixels of outline; less can come about by chance
_SEVERAL = 8  # runs; fewer do not show how long a line is
_DECODED = 32  # pictures
_MOST_PIXELS = 1 << 24
_SIDE = 512  # larger pictures are compared at this size
_CHANCE = 0.25  # how much `_fit` varies for an outline that lies anywhere


class Mask(NamedTuple):
    runs: np.ndarray
    picture: SourcePicture
    size: Size


def by_shapes(some: Sequence[Mask]) -> RunOrder | None:
    """In a picture that is not square, the wrong order tears a shape into streaks."""
    telling = [mask for mask in some if len(mask.runs) > 2 and mask.size[0] != mask.size[1]]
    outlines = np.array([[_outline(mask.runs, line) for line in mask.size] for mask in telling])
    for at, order in enumerate(_ORDERS if telling else ()):
        ours, theirs = outlines[:, at], outlines[:, 1 - at]
        if (theirs > _STREAKY * ours).mean() > 0.5 and (theirs - ours).sum() >= _ENOUGH:
            return order
    return None


def other_line(some: Sequence[Mask]) -> int | None:
    """How long a line is, if most masks make shapes only in lines as long as neither side.

    A shape's runs mostly start one line apart, give or take its slant.
    """
    telling = [mask for mask in some if len(mask.runs) >= _SEVERAL]
    lines = []
    for runs, _, size in telling:
        steps, times = np.unique(np.diff(runs[:, 0]), return_counts=True)
        line = int(steps[times.argmax()])
        apart = all(abs(line - side) > max(side / 20, 8) for side in size)
        if apart and line >= max(min(size) / 8, 16):
            streaks = min(_outline(runs, side) for side in size)
            lines += [line] if streaks > _STREAKY * _outline(runs, line) else []
    return int(np.median(lines)) if 2 * len(lines) > len(telling) else None


def _outline(runs: np.ndarray, line: int) -> int:
    """How many pixels differ from their neighbour in the next line, if lines are so long."""
    changes = np.sort(np.concatenate([runs.ravel(), runs.ravel() + line]))
    return int((changes[1::2] - changes[::2]).sum())


def rows_fit_pictures(some: Sequence[Mask]) -> bool:
    """In a square picture, the wrong order mirrors a shape, which then follows no edge there."""
    by_picture: dict[str, list[Mask]] = {}
    for mask in some:
        header = mask.picture.header
        as_stored = mask.size == header.size or header.orientation == 1
        if as_stored and max(np.prod(mask.size), np.prod(header.size)) <= _MOST_PIXELS:
            by_picture.setdefault(mask.picture.location, []).append(mask)
    gains = []
    for own in list(by_picture.values())[:: len(by_picture) // _DECODED + 1]:
        with suppress(PackError):  # the build reports a picture that cannot be decoded
            edges = _slopes(cv2.resize(_gray(own[0].picture), own[0].size[::-1]))
            columns, rows = (_fit(own, order, edges) for order in _ORDERS)
            gains.append(np.clip(rows - columns, -1, 1))
    if not gains:
        return False
    return bool(np.mean(gains) > 3 * max(float(np.std(gains)), _CHANCE) / np.sqrt(len(gains)))


def _gray(picture: SourcePicture) -> np.ndarray:
    assert not isinstance(picture.content, np.ndarray)
    data = read_unchanged(picture.content, picture.header.hash)
    pixels = np.nan_to_num(formats.decode(data, DecodeRequest(), ignore)(0).astype(np.float32))
    return pixels[..., :3].mean(axis=2) if pixels.ndim == 3 else pixels


def _slopes(pixels: np.ndarray) -> np.ndarray:
    """(2, H, W): along x and along y."""
    if (scale := _SIDE / max(pixels.shape)) < 1:
        size = [max(round(side * scale), 1) for side in pixels.shape[::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(pixels, (0, 0), 1.5)
    return np.stack([cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx) for dx in (1, 0)])


def _fit(own: Sequence[Mask], order: RunOrder, edges: np.ndarray) -> float:
    """The log of how much more the picture changes across the masks' outline than along it."""
    runs = (masks.Rle(counts_of(mask.runs, order, mask.size)) for mask in own)
    union = sum(masks.dense(one, own[0].size).astype(np.float32) for one in runs)
    outline = _slopes(np.ascontiguousarray(union))
    across = np.abs(edges[0] * outline[0] + edges[1] * outline[1]).sum()
    along = np.abs(edges[0] * outline[1] - edges[1] * outline[0]).sum()
    # The floor keeps a flat part of the picture, or a very short outline, from counting.
    floor = np.abs(edges).mean() * (0.1 * np.abs(outline).sum() + 8 * _ENOUGH) + 1e-20
    return float(np.log((across + floor) / (along + floor)))
