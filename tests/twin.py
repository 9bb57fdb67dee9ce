"""The planner's plain twin: the steps of `augment`, applied one by one in NumPy and Pillow.

It imports nothing of `reader`. Each step has the name and the arguments of the real one, draws from
the sample's key by the released formulas, and makes its whole result before the next step starts.
Nothing is folded, and values are rounded only by the steps that work on whole levels.
Pictures are 8-bit RGB. Points are x, y, and a pixel's centre lies at 0.5, 0.5.
"""

import colorsys
import itertools
import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import xxhash
from PIL import Image, ImageOps

LUMA = np.array([0.299, 0.587, 0.114])
PIECES = itertools.count()


# Draws


def mix(x):
    """The finalizer of SplitMix64."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def subkey(key, number):
    return mix((mix(key) + (number + 1) * 0x9E3779B97F4A7C15) % 2**64)


def branch(key, number):
    return subkey(key, -2 - number)


def unit(key, number=0):
    return (subkey(key, number) >> 11) / 2**53


def between(ends, key, number=0):
    return ends[0] + unit(key, number) * (ends[1] - ends[0])


def beta(key, alpha):
    first, other = gamma_number(subkey(key, -1), alpha), gamma_number(subkey(key, -2), alpha)
    return other / (first + other)


def gamma_number(key, alpha):
    """By Marsaglia and Tsang's method."""
    d = alpha + 2 / 3
    for k in itertools.count(1, 3):
        x = math.sqrt(-2 * math.log(1 - unit(key, k))) * math.cos(2 * math.pi * unit(key, k + 1))
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(1 - unit(key, k + 2)) < x * x / 2 + d - d * v + d * math.log(v):
            return d * v * (1 - unit(key)) ** (1 / alpha)


def normals(key, height, width):
    """(H, W, 3) standard normal numbers, from a hash of each value's place in three planes."""
    bits = np.arange(3 * height * width, dtype=np.uint32) * 0x9E3779B1 + key % 2**32
    bits = (bits ^ bits >> 16) * 0x21F0AAAD ^ key >> 32
    bits = (bits ^ bits >> 15) * 0x735A2D97
    shares = (((bits ^ bits >> 15) >> 9) + 0.5) / 2**23
    numbers = list(map(NormalDist().inv_cdf, shares.tolist()))
    return np.reshape(numbers, (3, height, width)).transpose(1, 2, 0)


def extents(size, scale, ratio, key):
    """Ten widths and heights to try."""
    for attempt in range(10):
        area = size.prod() * between(scale, key, 2 + 2 * attempt)
        aspect = math.exp(between(np.log(ratio), key, 3 + 2 * attempt))
        yield np.rint(np.sqrt([area * aspect, area / aspect])).astype(int)


def corner_within(slack, key):
    return np.floor([unit(key, 1), unit(key, 0)] * (slack + 1)).astype(int)


# Samples


@dataclass
class Instance:
    label: int
    box: np.ndarray
    keypoints: np.ndarray  # two, which change places in a mirror
    mask: np.ndarray | None
    area: float  # of the mask, or else the box, if nothing had been cut off
    turned: bool = False


@dataclass
class Sample:
    """`ties` and `seams` mark the pixels on which folding may decide otherwise."""

    image: np.ndarray
    mask: np.ndarray
    instances: list[Instance]
    shares: np.ndarray  # of the classes
    labelled: np.ndarray  # the centres of the stored mask's labelled pixels
    pieces: np.ndarray  # a number for each picture or fill that the sample shows
    ties: np.ndarray  # the masks have two equally near pixels, which differ
    seams: np.ndarray  # a turn has blended two pieces

    @property
    def size(self):
        return np.array(self.mask.shape[::-1])


@dataclass
class Batch:
    samples: list[Sample]
    keys: dict[int, int]  # of the samples that take the step
    sampled: bool
    view: str | None


def augmented(stored, steps, seed, sampled=False, view=None):
    """What a `Loader`'s first batch holds, if it has all of `stored` in order."""
    key = xxhash.xxh3_64_intdigest(f"draws {seed} 0 0".encode())
    samples = [sample_of(fields, len(stored)) for fields in stored]
    keys = {position: subkey(key, position) for position in range(len(stored))}
    samples = in_turn(steps, Batch(samples, keys, sampled, view))
    for sample in samples:
        fits = (fitted(one) if one.turned else one for one in sample.instances)
        sample.instances = [one for one in fits if area_of(one.box)]
    return samples


def sample_of(fields, classes):
    instances = []
    for n, label in enumerate(fields.get("labels", ())):
        box, points = (np.float32(fields[name][n]).astype(float) for name in ("boxes", "keypoints"))
        mask = fields["masks"][n] if "masks" in fields else None
        area = area_of(box) if mask is None else mask.sum()
        instances.append(Instance(label, box, points, mask, area))
    mask, shares = fields["mask"], np.eye(classes)[fields.get("label", 0)]
    labelled, none = np.argwhere(mask)[:, ::-1] + 0.5, np.zeros(mask.shape, bool)
    pieces = np.full(mask.shape, next(PIECES))
    return Sample(fields["image"] * 1.0, mask, instances, shares, labelled, pieces, none, none)


def area_of(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def fitted(instance):
    if instance.mask is None:
        return instance
    y, x = np.nonzero(instance.mask)
    box = [x.min(), y.min(), x.max() + 1, y.max() + 1] if len(x) else [0, 0, 0, 0]
    return replace(instance, box=np.array(box, float), turned=False)


# Lists


def in_turn(steps, batch):
    for number, step in enumerate(steps):
        batch = replace(batch, samples=step(branched(batch, number)))
    return batch.samples


def branched(batch, number, chosen=None):
    keys = batch.keys.items()
    return replace(batch, keys={i: branch(k, number) for i, k in keys if not chosen or chosen(k)})


def joining(function):
    """Makes a step of a function that gets the batch, a sample's place and its key."""

    def made(*arguments, **options):
        def step(batch):
            return [
                function(batch, i, batch.keys[i], *arguments, **options) if i in batch.keys else one
                for i, one in enumerate(batch.samples)
            ]

        step.name = function.__name__
        return step

    return made


def alone(function):
    """Makes a step of a function that gets a sample and its key."""
    return joining(lambda batch, i, *rest, **options: function(batch.samples[i], *rest, **options))


def RandomApply(steps, p=0.5):
    return lambda batch: in_turn(steps, branched(batch, 0, lambda key: unit(key) < p))


def RandomChoice(steps, p=None):
    limits = np.cumsum([0, *(p or [1] * len(steps))])

    def step(batch):
        samples = list(batch.samples)
        mixes = all(getattr(one, "name", "") in ("MixUp", "CutMix") for one in steps)
        for n, one in enumerate(steps):
            takers = branched(
                replace(batch, samples=batch.samples if mixes else samples),  # partners are unmixed
                n,
                lambda key, n=n: limits[n] <= unit(key) * limits[-1] < limits[n + 1],
            )
            results = in_turn([one], takers)
            samples = [results[i] if i in takers.keys else old for i, old in enumerate(samples)]
        return samples

    return step


def Views(**views):
    return lambda batch: in_turn(views[batch.view], branched(batch, list(views).index(batch.view)))


# Moves


def moved(sample, linear, shift, size, fill=0, resizes=False):
    """Each point p goes to linear @ p + shift, in a picture of `size`."""
    linear, size = np.array(linear, float), tuple(map(int, size))
    back = np.linalg.inv(linear)
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    sources = (np.dstack([x, y]) - shift) @ back.T

    def picker(offset):
        x, y = (np.floor(sources + offset).clip(-1, sample.size).astype(int)).transpose(2, 0, 1)
        inside = (x >= 0) & (y >= 0) & (x < sample.size[0]) & (y < sample.size[1])
        return lambda plane, outside: np.where(inside, plane[y * inside, x * inside], outside)

    def varies(plane, outside, pickers):
        return np.any([pick(plane, outside) != nearest(plane, outside) for pick in pickers], axis=0)

    diagonals = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    nearest, tied = picker(0), [picker(offset) for offset in 1e-5 * diagonals]
    planes = [Image.fromarray(plane) for plane in np.float32(sample.image).transpose(2, 0, 1)]
    seams, border = nearest(sample.seams, False), next(PIECES)
    if resizes:
        planes = [plane.resize(size, Image.BILINEAR) for plane in planes]
    else:
        rows = np.column_stack([back, -back @ shift]).ravel().tolist()
        planes = [plane.transform(size, Image.AFFINE, rows, Image.BILINEAR) for plane in planes]
        seams |= varies(sample.pieces, border, map(picker, 0.499 * diagonals))
    pieces = nearest(sample.pieces, border)
    ties = nearest(sample.ties, False) | varies(sample.mask, 255, tied)
    instances = [moved_instance(one, linear, shift, size, nearest) for one in sample.instances]
    return Sample(
        np.where((pieces == border)[..., None], fill, np.dstack(planes).astype(float)),
        nearest(sample.mask, 255),
        [one for one in instances if area_of(one.box)],
        sample.shares,
        sample.labelled @ linear.T + shift,
        pieces,
        ties,
        seams,
    )


def moved_instance(instance, linear, shift, size, nearest):
    corners = instance.box[[[0, 1], [2, 1], [0, 3], [2, 3]]] @ linear.T + shift
    box = np.concatenate([corners.min(axis=0).clip(0, size), corners.max(axis=0).clip(0, size)])
    places, seen = instance.keypoints[:, :2] @ linear.T + shift, instance.keypoints[:, 2]
    shown = (seen > 0) & ((places >= 0) & (places <= size)).all(axis=1)
    points = np.column_stack([places, seen]) * shown[:, None]
    if instance.mask is None:  # the same share is cut off as before
        mask, growth = None, np.ptp(corners, axis=0).prod() / area_of(instance.box)
    else:
        mask, growth = nearest(instance.mask, False), abs(np.linalg.det(linear))
    return Instance(
        instance.label,
        box.round(9),
        points[::-1] if np.linalg.det(linear) < 0 else points,
        mask,
        instance.area * growth,
        instance.turned or (abs(linear.prod(axis=1)) > 1e-12).any(),
    )


def cut(sample, corner, size, fill=0):
    return moved(sample, np.eye(2), -np.array(corner), size, fill)


def resized(sample, size):
    return moved(sample, np.diag(size / sample.size), np.zeros(2), size, resizes=True)


def scaled(sample, factor):
    return resized(sample, np.maximum(np.floor(sample.size * factor), 1))


def about_centre(sample, linear, fill=0, size=None, centre=None):
    size = sample.size if size is None else size
    centre = size / 2 if centre is None else centre
    return moved(sample, linear, centre - linear @ (sample.size / 2), size, fill)


def turn(degrees, shear_x=0, shear_y=0):
    """Shears along x and then along y, and turns clockwise."""
    cos, sin = np.round([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))], 15)
    return np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [-shear_y, 1]] @ [[1, -shear_x], [0, 1]]


def width_and_height(size):
    return np.broadcast_to(size, 2)[::-1]


@alone
def RandomCrop(sample, key, size, padding=0, pad_if_needed=False, fill=0, foreground=0):
    size, (before, after) = width_and_height(size), np.resize(padding, (2, 2))
    slack = sample.size + before + after - size
    lowest, corner = np.minimum(slack, 0) - before, corner_within(abs(slack), key)
    search = branch(key, 0)
    for attempt in range(16 if unit(search) < foreground and len(sample.labelled) else 0):
        point = sample.labelled[int(unit(search, 1 + attempt) * len(sample.labelled))]
        if ((point >= 0) & (point < sample.size)).all():
            corner = (np.floor(point) - size // 2 - lowest).clip(0, abs(slack))
            break
    return cut(sample, lowest + corner, size, fill)


@alone
def CenterCrop(sample, key, size, pad_if_needed=False, fill=0):
    size = width_and_height(size)
    corner = [round(s / 2) if s >= 0 else -(-s // 2) for s in (sample.size - size).tolist()]
    return cut(sample, corner, size, fill)


@alone
def RandomResizedCrop(sample, key, size, scale=(0.08, 1), ratio=(3 / 4, 4 / 3)):
    for extent in extents(sample.size, scale, ratio, key):
        if (extent > 0).all() and (extent <= sample.size).all():
            corner = corner_within(sample.size - extent, key)
            break
    else:
        width, height = sample.size
        extent = np.minimum(sample.size, np.rint([height * ratio[1], width / ratio[0]]))
        corner = (sample.size - extent) // 2
    return resized(cut(sample, corner, extent), width_and_height(size))


@alone
def Resize(sample, key, size, max_size=None):
    if isinstance(size, tuple):
        return resized(sample, width_and_height(size))
    short, long = sorted(sample.size.tolist())
    if size:
        short, long = size, size * long // short
    if max_size and (long > max_size or not size):
        short, long = max_size * short // long, max_size
    return resized(sample, (short, long) if sample.size[0] <= sample.size[1] else (long, short))


@alone
def RandomShortestSize(sample, key, min_size, max_size=None):
    side = min_size[int(unit(key) * len(min_size))]
    return scaled(sample, min(side / min(sample.size), (max_size or math.inf) / max(sample.size)))


@alone
def ScaleJitter(sample, key, target_size, scale_range=(0.1, 2)):
    return scaled(sample, min(target_size / sample.size) * between(scale_range, key))


@alone
def RandomFlip(sample, key, p=0.5, vertical=0):
    signs = [-1 if unit(key, 1) < p else 1, -1 if unit(key, 0) < vertical else 1]
    return about_centre(sample, np.diag(signs))


def RandomHorizontalFlip(p=0.5):
    return RandomFlip(p)


def RandomVerticalFlip(p=0.5):
    return RandomFlip(0, p)


@alone
def RandomRot90(sample, key, p=1):
    quarters = int(unit(key, 1) * 4) if unit(key) < p else 0
    size = sample.size[::-1] if quarters % 2 else sample.size
    return about_centre(sample, turn(-90 * quarters), size=size)


@alone
def RandomRotation(sample, key, degrees, fill=0):
    return about_centre(sample, turn(-between((-degrees, degrees), key)), fill)


@alone
def RandomAffine(sample, key, degrees, translate, scale, shear, fill=0, size=None):
    slopes = np.tan(np.radians([between(shear[:2], key, 0), between(shear[2:], key, 1)]))
    linear = turn(between((-degrees, degrees), key, 2), *slopes) * between(scale, key, 3)
    size = sample.size if size is None else width_and_height(size)
    shift = np.rint([between((-1, 1), key, n) for n in (4, 5)] * (translate * sample.size))
    centre = sample.size / 2 + shift - np.rint((sample.size - size) / 2)
    return about_centre(sample, linear, fill, size, centre)


# Colours


def away_from(other, image, factor):
    return (other + factor * (image - other)).clip(0, 255)


def brightened(image, factor):
    return away_from(0, image, factor)


def contrasted(image, factor):
    return away_from((image @ LUMA).mean(), image, factor)


def saturated(image, factor):
    return away_from((image @ LUMA)[..., None], image, factor)


def hue_turned(image, shift):
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3).tolist())
    return np.reshape([colorsys.hsv_to_rgb((h + shift) % 1, s, v) for h, s, v in hsv], image.shape)


def filtered(image, weights):
    margins = [(side // 2,) * 2 for side in (*weights.shape, 1)]
    padded = np.pad(image, margins, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape, (0, 1))
    return np.tensordot(windows, weights / weights.sum())


def sharpened(image, factor):
    smooth = image.copy()
    smooth[1:-1, 1:-1] = filtered(image, np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]))[1:-1, 1:-1]
    return away_from(smooth, image, factor)


def stretched(image):
    low, span = image.min(axis=(0, 1)), np.ptp(image, axis=(0, 1))
    return np.where(span > 0, (image - low) * 255 / np.maximum(span, 1e-9), image)


def on_levels(operation, image, *arguments):
    levels = Image.fromarray(np.floor(image + 0.5).clip(0, 255).astype(np.uint8))
    return np.asarray(operation(levels, *arguments), float)


def recolouring(function):
    """Makes a step of a function that gets an image and its key."""
    return alone(lambda one, *rest, **more: replace(one, image=function(one.image, *rest, **more)))


@recolouring
def ColorJitter(image, key, brightness=0, contrast=0, saturation=0, hue=0):
    ranges = [(1 - x, 1 + x) for x in (brightness, contrast, saturation)] + [(-hue, hue)]
    changes = zip((brightened, contrasted, saturated, hue_turned), ranges, strict=True)
    used = [(change, ends) for change, ends in changes if ends[0] < ends[1]]
    for n in sorted(range(len(used)), key=lambda n: unit(branch(key, 0), n)):
        change, ends = used[n]
        image = change(image, between(ends, key, n))
    return image


@recolouring
def RandomGrayscale(image, key, p=0.1):
    return saturated(image, 0) if unit(key) < p else image


@recolouring
def RandomSolarize(image, key, threshold, p=0.5):
    return on_levels(ImageOps.solarize, image, threshold) if unit(key) < p else image


@recolouring
def RandomGamma(image, key, gamma=(0.7, 1.5)):
    return np.where(image > 0, 255 * abs(image / 255) ** between(gamma, key), image)


@recolouring
def GaussianBlur(image, key, kernel_size, sigma=(0.1, 2)):
    x, y = (np.arange(side) - side // 2 for side in kernel_size)
    return filtered(image, np.exp(-(x**2 + y[:, None] ** 2) / (2 * between(sigma, key) ** 2)))


@recolouring
def GaussianNoise(image, key, mean=0, sigma=0.1, clip=True):
    noisy = image + 255 * (mean + sigma * normals(branch(key, 0), *image.shape[:2]))
    return noisy.clip(0, 255) if clip else noisy


@recolouring
def RandomErasing(image, key, p=0.5, scale=(0.02, 0.33), ratio=(0.3, 3.3), value=0):
    size, image = np.array(image.shape[1::-1]), image.copy()
    for height, width in extents(size, scale, ratio, key) if unit(branch(key, 0)) < p else ():
        if width < size[0] and height < size[1]:
            left, top = corner_within(size - (width, height), key)
            box = np.s_[top : top + height, left : left + width]
            image[box] = normals(branch(key, 1), *size[::-1])[box] if value == "random" else value
            break
    return image


# Policies


def one_of_fourteen(sample, key, strength, fill, shear, shift, degrees, factor, bits):
    which, signed = int(unit(key) * 14), strength if unit(key, 1) >= 0.5 else -strength
    image, factor = sample.image, 1 + signed * factor
    if which < 2:
        linear = turn(0, *signed * shear * np.eye(2)[which])
        return moved(sample, linear, np.zeros(2), sample.size, fill)
    if which < 4:
        return cut(sample, -np.trunc(signed * shift * np.eye(2)[which - 2]), sample.size, fill)
    if which == 4:
        return about_centre(sample, turn(-signed * degrees), fill)
    change = [
        lambda: sharpened(image, factor),
        lambda: brightened(image, factor),
        lambda: saturated(image, factor),
        lambda: contrasted(image, factor),
        lambda: on_levels(ImageOps.posterize, image, round(8 - strength * bits)),
        lambda: on_levels(ImageOps.solarize, image, round(255 * (1 - strength), 6)),
        lambda: stretched(image),
        lambda: on_levels(ImageOps.equalize, image),
        lambda: image,
    ][which - 5]
    return replace(sample, image=change())


@alone
def TrivialAugmentWide(sample, key, num_magnitude_bins=31, fill=0):
    strength = int(unit(branch(key, 0)) * num_magnitude_bins) / (num_magnitude_bins - 1)
    return one_of_fourteen(sample, key, strength, fill, 0.99, 32, 135, 0.99, 6)


@alone
def RandAugment(sample, key, num_ops=2, magnitude=9, fill=0):
    strongest = 0.3, sample.size * 150 / 331, 30, 0.9, 4
    for number in range(num_ops):
        sample = one_of_fourteen(sample, branch(key, number), magnitude / 30, fill, *strongest)
    return sample


# Several samples


def pasted(sample, other, where):
    planes = {
        name: np.where(where, getattr(other, name), getattr(sample, name))
        for name in ("mask", "pieces", "ties", "seams")
    }
    return replace(sample, image=np.where(where[..., None], other.image, sample.image), **planes)


@joining
def Mosaic(batch, i, key, size, p=1, fill=114):
    if unit(key) >= p:
        return batch.samples[i]
    size, count = width_and_height(size), len(batch.samples)
    centre = np.floor((np.array([unit(key, 1), unit(key, 2)]) + 0.5) * size)
    others = [batch.samples[(i + places) % count] for places in range(1, count)]
    four = [batch.samples[i], *(others.pop(int(unit(key, n) * len(others))) for n in (3, 4, 5))]
    sides, canvas = [(1, 1), (0, 1), (1, 0), (0, 0)], None
    y, x = np.mgrid[: 2 * size[1], : 2 * size[0]]
    for sample, (left, above) in zip(four, sides, strict=True):
        tile = cut(sample, sample.size * (left, above) - centre, 2 * size, fill)
        tile.pieces += next(PIECES) << 32  # two tiles may show parts of one picture
        if canvas:
            quarter = ((x < centre[0]) == left) & ((y < centre[1]) == above)
            tile = replace(
                pasted(canvas, tile, quarter), instances=canvas.instances + tile.instances
            )
        canvas = tile
    return canvas


def partner_of(batch, i, key):
    count = len(batch.samples)
    places = 1 + int(unit(branch(key, 0)) * (count - 1)) if batch.sampled else -1
    return batch.samples[(i + places) % count]


@joining
def MixUp(batch, i, key, alpha=1):
    sample, other, share = batch.samples[i], partner_of(batch, i, key), beta(key, alpha)
    return replace(
        sample,
        image=(1 - share) * sample.image + share * other.image,
        shares=(1 - share) * sample.shares + share * other.shares,
        instances=sample.instances + other.instances,
        ties=sample.ties | other.ties,
        seams=sample.seams | other.seams,
    )


@joining
def CutMix(batch, i, key, alpha=1):
    sample, other = batch.samples[i], partner_of(batch, i, key)
    centre = np.floor([unit(key, 0), unit(key, 1)] * sample.size)
    half = np.floor(math.sqrt(beta(key, alpha)) / 2 * sample.size)
    places = np.dstack(np.indices(sample.mask.shape)[::-1])
    box = ((places >= centre - half) & (places < centre + half)).all(axis=-1)
    shares = (1 - box.mean()) * sample.shares + box.mean() * other.shares
    return replace(pasted(sample, other, box), shares=shares)


@alone
def CleanInstances(sample, key, min_size=1, min_visible=0):
    def stays(one):
        left = area_of(one.box) if one.mask is None else one.mask.sum()
        return min(one.box[2:] - one.box[:2]) >= min_size and left / one.area >= min_visible

    return replace(sample, instances=list(filter(stays, map(fitted, sample.instances))))
