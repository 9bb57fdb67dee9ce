"""What `zscore` needs to know of a volume's values. It holds at most a copy of one channel."""

from collections.abc import Sequence

import numpy as np

from packer.output.histogram import Histogram
from packer.output.moments import Moments
from packer.tasks.voxels import is_labelled

_AT_ONCE = 1 << 20  # voxels


def of_volume(volume: np.ndarray, percentiles: Sequence[float]) -> list[list[float]]:
    """For each channel: mean and std after clipping; with percentiles, also their values."""
    found = []
    for channel in np.moveaxis(volume, 3, 0):
        clip = _percentiles(channel, percentiles) if percentiles else []
        planes = (plane[np.isfinite(plane)].astype(np.float64) for plane in channel)
        planes = (plane.clip(*clip) if clip else plane for plane in planes)
        moments = sum((Moments.of(plane[:, None, None]) for plane in planes), Moments())
        seen = moments.statistics()
        spread = [*seen.mean, *seen.std] if seen and seen.min < seen.max else [moments.low, 1.0]
        found.append(spread + clip)
    return found


def _percentiles(channel: np.ndarray, percentiles: Sequence[float]) -> list[float]:
    """Of the finite values, as `numpy.percentile` has them, which would overflow in int16."""
    values, count = np.empty(channel.size, channel.dtype), 0
    for plane in channel:
        finite = plane[np.isfinite(plane)]
        values[count : count + len(finite)] = finite
        count += len(finite)
    if not count:
        return [0.0, 0.0]
    ranks = (count - 1) * np.array(percentiles) / 100
    around = np.array([np.floor(ranks), np.ceil(ranks)], np.int64)
    values[:count].partition(around.ravel())
    below, above = values[around].astype(np.float64)
    return list(map(float, below + (above - below) * (ranks % 1)))


def of_foreground(volume: np.ndarray, mask: np.ndarray) -> list[Histogram]:
    """For each channel, over the voxels that the mask labels."""
    voxels, labels = volume.reshape(-1, volume.shape[3]), mask.reshape(-1)
    found = [Histogram()] * volume.shape[3]
    for start in range(0, len(labels), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        if len(labelled := voxels[part][is_labelled(labels[part])]):
            found = [before + Histogram.of(labelled[:, c]) for c, before in enumerate(found)]
    return found
