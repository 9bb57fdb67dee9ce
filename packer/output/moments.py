"""Running statistics of pixel values, in a form that shards can add up."""

import math

import numpy as np
from msgspec import Struct

from reader.format.manifest import Statistics


class Moments(Struct):
    """Per channel: how many finite values, their mean, and their summed squared deviations."""

    count: list[int | float] = []  # whole numbers stay so, as a receipt's bytes depend on that
    mean: list[float] = []
    squares: list[float] = []
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Moments":
        """Of one (H, W, C) picture."""
        import cv2

        count = pixels.shape[0] * pixels.shape[1]
        if pixels.dtype == np.uint8 and pixels.shape[2] <= 4:
            # OpenCV's last bits depend on its threads, so its results go back to the exact sums.
            mean, std = (part.ravel().tolist() for part in cv2.meanStdDev(pixels))
            sums = [
                (round(m * count), round((s * s + m * m) * count))
                for m, s in zip(mean, std, strict=True)
            ]
            squares = [(second * count - first * first) / count for first, second in sums]
            ends = float(pixels.min()), float(pixels.max())
            return cls([count] * len(sums), [first / count for first, _ in sums], squares, *ends)
        planes = [
            plane[np.isfinite(plane)].astype(np.float64) for plane in np.moveaxis(pixels, 2, 0)
        ]
        if pixels.dtype == np.float64:  # whose squares could overflow
            planes = [plane.clip(-1e100, 1e100) for plane in planes]
        filled = [plane for plane in planes if plane.size]
        if not filled:
            return cls()
        return cls(
            [plane.size for plane in planes],
            [float(plane.mean()) if plane.size else 0.0 for plane in planes],
            [float(plane.var() * plane.size) if plane.size else 0.0 for plane in planes],
            float(min(plane.min() for plane in filled)),
            float(max(plane.max() for plane in filled)),
        )

    @property
    def flat(self) -> bool:
        """Whether each channel has one value, to within the rounding of the sums."""
        channels = zip(self.count, self.mean, self.squares, strict=True)
        return all(squares <= 1e-14 * count * mean * mean for count, mean, squares in channels)

    def only_0_and(self, top: float) -> bool:
        return bool((seen := self.statistics()) and seen.only_0_and(top))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        total = Moments([], [], [], min(self.low, other.low), max(self.high, other.high))
        for c, (ours, theirs) in enumerate(zip(self.count, other.count, strict=True)):
            step, share = other.mean[c] - self.mean[c], theirs / max(ours + theirs, 1)
            total.count.append(ours + theirs)
            total.mean.append(self.mean[c] + step * share)
            total.squares.append(self.squares[c] + other.squares[c] + step * step * ours * share)
        return total

    def statistics(self) -> Statistics | None:
        std = [math.sqrt(s / max(n, 1)) for s, n in zip(self.squares, self.count, strict=True)]
        return Statistics(self.low, self.high, tuple(self.mean), tuple(std)) if std else None
