"""Runs another library's pipeline here and in that library, and compares the results."""

import numpy as np
import torch
from augmenting import photo, rows_of
from PIL import Image

PHOTO = photo()


def levels(image):
    """A result as (C, H, W) floats."""
    if isinstance(image, Image.Image):
        return np.atleast_3d(np.asarray(image, np.float64)).transpose(2, 0, 1)
    return image.double().numpy()


def ours(pack, pipeline, count):
    return [levels(image) for image in rows_of(pack, pipeline, count)["image"]]


def theirs(pipeline, count, pixels=PHOTO):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return [levels(pipeline(Image.fromarray(pixels))) for _ in range(count)]


def _figures(image):
    """They tell sizes, moves and changes of colour apart."""
    _, height, width = image.shape
    edges = np.abs(np.diff(image, axis=2)).mean()
    parts = image[0], image[-1, : height // 3], image[0, :, : width // 3], image[:, -3:, -3:]
    return [10 * height, 10 * width, image.std(), edges, *(part.mean() for part in parts)]


def assert_drawn_alike(pack, pipeline, count=300, slack=1.5):
    """Kolmogorov and Smirnov's test of some figures, each of which may be off by `slack`."""
    got, expected = (
        np.sort([_figures(image) for image in images], axis=0).T
        for images in (ours(pack, pipeline, count), theirs(pipeline, count))
    )
    for number, pair in enumerate(zip(got, expected, strict=True)):
        for first, second in pair, pair[::-1]:
            ahead = np.arange(1, count + 1) - second.searchsorted(first + slack, "right")
            assert ahead.max() / count < 2.23 * np.sqrt(2 / count), f"figure {number}"
