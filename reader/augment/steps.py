"""Crops and flips. They only choose a window; the read then touches just those pixels."""

import math
from collections.abc import Sequence

import numpy as np

from reader.errors import PackError
from reader.format.geometry import Warp
from reader.kernels.draws import branch, uniform

Size = int | Sequence[int]


class Augment:
    _random = True
    size: tuple[int, int] | None = None

    def _apply(self, warp: Warp, keys: np.ndarray) -> Warp:
        raise NotImplementedError

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"


class RandomCrop(Augment):
    """A window of `size` (one number, or height and width) at a random place."""

    def __init__(self, size: Size) -> None:
        self.size = size_pair(size)

    def _apply(self, warp: Warp, keys: np.ndarray) -> Warp:
        return random_crop(warp, np.array(self.size), keys)


class CenterCrop(Augment):
    """The central window of `size` (one number, or height and width)."""

    _random = False

    def __init__(self, size: Size) -> None:
        self.size = size_pair(size)

    def _apply(self, warp: Warp, keys: np.ndarray) -> Warp:
        size = np.array(self.size)
        return warp.crop(np.rint(_slack(warp, size) / 2), size, size)


class RandomResizedCrop(Augment):
    """A window of a random share of the area and a random aspect ratio, scaled to `size`.

    The draws follow torchvision's. Scaling is bilinear and antialiased; masks take the nearest.
    """

    _TRIES = 10

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
    ) -> None:
        if not (0 < scale[0] <= scale[1] and 0 < ratio[0] <= ratio[1]):
            raise ValueError(f"scale and ratio must be (low, high) above 0, got {scale}, {ratio}")
        self.size, self.scale, self.ratio = size_pair(size), tuple(scale), tuple(ratio)

    def _apply(self, warp: Warp, keys: np.ndarray) -> Warp:
        draws = uniform(keys, 2 + 2 * self._TRIES)
        whole = warp.size.astype(float)
        low, high = map(math.log, self.ratio)
        share = self.scale[0] + draws[:, 2::2] * (self.scale[1] - self.scale[0])
        aspect = np.exp(low + draws[:, 3::2] * (high - low))
        area = whole.prod(axis=1, keepdims=True) * share
        tries = np.rint(np.sqrt(np.stack([area / aspect, area * aspect], axis=-1)))
        fits = ((tries > 0) & (tries <= whole[:, None])).all(axis=-1)
        extent = tries[np.arange(len(keys)), fits.argmax(axis=1)]
        corner = np.floor(draws[:, :2] * (whole - extent + 1))
        failed = ~fits.any(axis=1)
        if failed.any():  # the largest central window of an allowed ratio
            allowed = whole[:, ::-1] * (1 / self.ratio[0], self.ratio[1])
            extent[failed] = np.maximum(np.minimum(whole, np.rint(allowed)), 1)[failed]
            corner[failed] = ((whole - extent) // 2)[failed]
        return warp.crop(corner, extent, np.array(self.size))


class RandomFlip(Augment):
    """Mirror left to right with probability `p`, and top to bottom with probability `vertical`."""

    def __init__(self, p: float = 0.5, vertical: float = 0.0) -> None:
        if not (0 <= p <= 1 and 0 <= vertical <= 1):
            raise ValueError(f"p and vertical must lie in 0..1, got {p} and {vertical}")
        self.p, self.vertical = p, vertical

    def _apply(self, warp: Warp, keys: np.ndarray) -> Warp:
        return warp._replace(flip=warp.flip ^ (uniform(keys, 2) < (self.vertical, self.p)))


def size_pair(size: Size) -> tuple[int, int]:
    sides = [size, size] if isinstance(size, int | np.integer) else list(size)
    if len(sides) != 2 or not all(isinstance(s, int | np.integer) and s > 0 for s in sides):
        raise ValueError(f"a size is one whole number above 0, or (height, width); got {size!r}")
    return int(sides[0]), int(sides[1])


def random_crop(warp: Warp, size: np.ndarray, keys: np.ndarray) -> Warp:
    return warp.crop(np.floor(uniform(keys, 2) * (_slack(warp, size) + 1)), size, size)


def _slack(warp: Warp, size: np.ndarray) -> np.ndarray:
    slack: np.ndarray = warp.size - size
    if slack.min() < 0:
        at = int(slack.min(axis=1).argmin())
        have, want = warp.size[at], warp.size[at] - slack[at]
        raise PackError(
            f"a {want[0]}x{want[1]} crop does not fit a {have[0]}x{have[1]} picture; "
            "use a smaller crop, or build with a larger resize"
        )
    return slack


def declared_size(steps: Sequence[Augment]) -> tuple[int, int] | None:
    return next((step.size for step in reversed(steps) if step.size), None)


def draw_warp(steps: Sequence[Augment], sizes: np.ndarray, keys: np.ndarray) -> Warp:
    warp = Warp.identity(sizes)
    for number, step in enumerate(steps):
        warp = step._apply(warp, branch(keys, number))
    return warp
