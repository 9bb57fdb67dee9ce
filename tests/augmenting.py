"""Small packs for the tests of `augment`, ways to read them, and what Pillow makes of a picture."""

import numpy as np
import torch
from PIL import Image
from support import levels_apart, noise

import packer
import reader
from reader.batches.device import DeviceBackend
from reader.batches.pictures import Layout

KINDS = {"mask": "mask", "masks": "instance_masks", "boxes": "boxes", "keypoints": "keypoints"}
LUMA = np.array([0.299, 0.587, 0.114])


def photo(height=40, width=56, seed=0):
    """RGB with slopes of some tens of levels a pixel, and neither black nor white."""
    coarse = Image.fromarray(noise(height // 4 + 1, width // 4 + 1, 3, seed=seed))
    return (np.asarray(coarse.resize((width, height), Image.BICUBIC)) * 0.8 + 20).astype(np.uint8)


def written(folder, samples, fields=None, **keys):
    """A pack of dicts or of bare pictures. Names tell the kinds, and `keys` go to all images."""
    samples = [one if isinstance(one, dict) else {"image": one} for one in samples]
    declared = {}
    for name, value in samples[0].items():
        if name in KINDS or name == "labels":
            declared[name] = {"kind": KINDS.get(name, "label")}
            declared[name] |= {"flip_pairs": []} if name == "keypoints" else {}
        elif np.ndim(value) > 1:
            declared[name] = {"kind": "image", **keys}
    output = folder / f"{len(list(folder.iterdir()))}.pack"
    packer.write(samples, output, fields=declared | (fields or {}))
    return reader.Pack(output)


def scene(number, height, width, count=3):
    """Ellipses on black, each in its own quarter. Object n has the class n and the red 8 n."""
    y, x = np.mgrid[:height, :width] + 0.5
    centres = np.array([[0.27, 0.25], [0.74, 0.3], [0.45, 0.76]])[:count] * (width, height)
    radii, labels = np.array([0.19 * width, 0.16 * height]), 3 * number + 1 + np.arange(count)
    masks = np.zeros((count, height, width), bool)
    for mask, (across, down) in zip(masks, centres, strict=True):
        mask[:] = np.hypot((x - across) / radii[0], (y - down) / radii[1]) <= 1
    classes = (masks * labels[:, None, None]).sum(axis=0).astype(np.uint8)
    points = np.stack([centres, centres + radii / 2], axis=1)
    return {
        "image": np.stack([8 * classes, 200 * (classes > 0), 0 * classes], -1).astype(np.uint8),
        "mask": classes,
        "masks": masks,
        "boxes": np.column_stack([centres - radii, centres + radii]),
        "keypoints": np.concatenate([points, np.full((count, 2, 1), 2)], axis=2),
        "labels": labels,
    }


def batch_of(pack, steps, rows=None, fields=None, **options):
    """One batch of these rows, or of all. `device="staged"` is a device's path, on the CPU."""
    rows, staged = range(len(pack)) if rows is None else rows, options.pop("device", None)
    dataset = reader.Dataset(pack, fields, steps, normalize=options.pop("normalize", True))
    loader = reader.Loader(dataset, len(rows), sampler=rows, threads=0, **options)
    if staged:
        loader._backend = DeviceBackend(Layout(*loader._layout), torch.device("cpu"))
    (batch,) = loader
    return batch


def samples_of(pack, steps, rows=None, fields=None, **options):
    """As NumPy arrays, with images as (H, W, C)."""

    def plain(name, value):
        if not isinstance(value, torch.Tensor):
            return value
        image = value.ndim == 3 and name not in KINDS
        return (value.permute(1, 2, 0) if image else value).numpy()

    samples = reader.unbatch(batch_of(pack, steps, rows, fields, **options))
    return [{name: plain(name, value) for name, value in one.items()} for one in samples]


def images_of(pack, steps, rows=None, **options):
    return [sample["image"] for sample in samples_of(pack, steps, rows, **options)]


def assert_within(got, expected, levels):
    apart = levels_apart(got, expected)
    assert apart <= levels, f"{apart:g} levels apart, and {levels:g} are allowed"


def assert_same_batch(got, expected, tolerance=0):
    """Only images have the tolerance."""
    assert list(got) == list(expected)
    for name, values in expected.items():
        assert type(got[name]) is type(values), name
        if isinstance(values, list):
            assert got[name] == values
            continue
        for ours, theirs in zip(got[name], values, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
            ours, theirs = ours.double().numpy(), theirs.double().numpy()
            if tolerance and ours.ndim == 3 and name not in KINDS:
                assert_within(ours, theirs, tolerance)
            else:
                np.testing.assert_array_equal(ours, theirs, name)


def assert_distributed_alike(first, second):
    """Kolmogorov and Smirnov's test, which equal distributions fail once in 10,000 times."""
    first, second = np.sort(first), np.sort(second)
    both = np.concatenate([first, second])
    below = [one.searchsorted(both, "right") / len(one) for one in (first, second)]
    assert np.abs(below[0] - below[1]).max() < 2.23 * np.sqrt(1 / len(first) + 1 / len(second))


def assert_share(happened, chance):
    """To four standard deviations."""
    assert abs(np.mean(happened) - chance) <= 4 * np.sqrt(chance * (1 - chance) / len(happened))


def closest(image, candidates):
    """The key of the candidate that is most like the image."""
    return min(candidates, key=lambda key: np.abs(image - np.asarray(candidates[key], float)).sum())


def resized(pixels, height, width):
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.BILINEAR))


def rotated(pixels, degrees, fill=0):
    colour = tuple(np.broadcast_to(fill, 3).tolist())
    return np.asarray(Image.fromarray(pixels).rotate(degrees, Image.BILINEAR, fillcolor=colour))


def box_around(mask):
    y, x = np.nonzero(mask)
    return [x.min(), y.min(), x.max() + 1, y.max() + 1]


def rows_of(pack, steps, count=2000, **options):
    """Many draws for the first sample, as one batch."""
    return batch_of(pack, steps, [0] * count, **options)


def affine_draws(folder, step, height=40, width=56):
    """(draws, 6): each move's matrix row by row, then its shift of the centre, from keypoints."""
    points = np.array([[0, 0, 2], [1, 0, 2], [0, 1, 2]]) + np.array([width / 2, height / 2, 0])
    pack = written(folder, [{"image": photo(height, width), "keypoints": points[None]}])
    moved = rows_of(pack, [step], fields=["keypoints"])["keypoints"].values.view(-1, 3, 3)[..., :2]
    linear = (moved[:, 1:] - moved[:, :1]).transpose(1, 2).reshape(-1, 4)
    return np.column_stack([linear, moved[:, 0].numpy() - points[0, :2]]).round(3)
