"""Annotations as transparent layers of a picture's size."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from packer.commands.look import tones
from packer.commands.look.scene import DrawnInstance, Scene
from packer.commands.look.tags import Box, Colour, LegendEntry, Tags
from packer.commands.look.tags import one_line as one_line
from reader.format import resample

_MOST_SCORES = 10  # tags on one picture
_DASH = 4


def fitted(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return resample.resize(mask[..., None], size[::-1], "nearest")[..., 0]


def tinted(mask: np.ndarray) -> Image.Image:
    return Image.fromarray(np.dstack([tones.mask_colours(mask), (mask != 0) * np.uint8(110)]))


def mask_legend(values: np.ndarray, classes: Mapping[int, str], fill: float) -> list[LegendEntry]:
    """Of a class mask's distinct values. 0 is listed only if it has a name."""
    names = {int(fill): "ignored", **classes} if fill else classes
    colours = tones.mask_colours(values).tolist()
    return [
        LegendEntry(tuple(colour), names.get(value, str(value)))
        for value, colour in zip(values.tolist(), colours, strict=True)
        if value or value in names
    ]


def of_instances(scene: Scene, tags: Tags) -> tuple[dict[str, Image.Image], list[LegendEntry]]:
    """The layers, and a legend of the classes that have no tag in them."""
    size, layers = (tags.width, tags.height), {}
    scale = np.divide(size, scene.sample[scene.grid].shape[1::-1])
    shown, tagged = list[DrawnInstance](), list[DrawnInstance]()
    if name := scene.first_of("instance_masks"):
        layers["masks"], shown = _masks(scene.sample[name], scene.instances(name), size)
    if name := scene.first_of("boxes"):
        boxes = (scene.sample[name] * np.tile(scale, 2)).clip(0, np.tile(size, 2) - 1).tolist()
        instances = scene.instances(name)
        draw = ImageDraw.Draw(layers.setdefault("boxes", Image.new("RGBA", size)))
        for one in sorted(instances, key=lambda one: one.strength):
            _outline(draw, boxes[one.number], one)
        tagged = _tagged(draw, tags, boxes, instances, scene.wanted)
        shown += instances
    if name := scene.first_of("keypoints"):
        draw = ImageDraw.Draw(layers.setdefault("keypoints", Image.new("RGBA", size)))
        for points in scene.sample[name]:
            seen = {k: tuple(p[:2] * scale) for k, p in enumerate(points) if p[2] > 0}
            for a, b in scene.fields[name].skeleton:
                if a in seen and b in seen:
                    draw.line([seen[a], seen[b]], "white")
            for k, (x, y) in seen.items():
                draw.ellipse((x - 2, y - 2, x + 2, y + 2), tones.colour(k), "black")
    named = {_entry(one) for one in tagged}
    return layers, [entry for entry in map(_entry, shown) if entry.name and entry not in named]


def _colour(one: DrawnInstance) -> Colour:
    return tones.colour(one.number if one.label is None else one.label)


def _entry(one: DrawnInstance) -> LegendEntry:
    return LegendEntry(_colour(one), f"{one.name} (crowd)".strip() if one.crowd else one.name)


def _masks(
    masks: np.ndarray, instances: list[DrawnInstance], size: tuple[int, int]
) -> tuple[Image.Image, list[DrawnInstance]]:
    """A crowd is hatched, and lies under all else. Also gives the instances that can be seen."""
    tint = np.zeros((*size[::-1], 4), np.uint8)
    stripes = np.add.outer(np.arange(size[1]), np.arange(size[0])) % 6 < 2
    small = [fitted(mask, size) > 0 for mask in masks]
    for one in sorted(instances, key=lambda i: (not i.crowd, i.strength, -small[i.number].sum())):
        where, opacity = (stripes, 200) if one.crowd else (True, 120 * one.strength)
        tint[small[one.number] & where] = (*_colour(one), opacity)
    return Image.fromarray(tint), [one for one in instances if small[one.number].any()]


def _outline(draw: ImageDraw.ImageDraw, box: Box, one: DrawnInstance) -> None:
    colour = (*_colour(one), round(255 * one.strength))
    if not one.crowd:
        draw.rectangle(box, outline=colour)
        return
    left, top, right, bottom = map(int, box)
    dashes = [(x, y) for x in range(left, right + 1) for y in (top, bottom)]
    dashes += [(x, y) for y in range(top, bottom + 1) for x in (left, right)]
    draw.point([(x, y) for x, y in dashes if (x - left + y - top) // _DASH % 2 == 0], colour)


def _tagged(
    draw: ImageDraw.ImageDraw, tags: Tags, boxes: list[Box], instances: list[DrawnInstance],
    wanted: frozenset[int],
) -> list[DrawnInstance]:  # fmt: skip
    """Names each class once, at its widest box with room; or the boxes with the best scores."""

    def rank(one: DrawnInstance) -> tuple[bool, float, float]:
        left, _, right, _ = boxes[one.number]
        return one.label not in wanted, -(one.score or 0), left - right

    tagged, named = [], set()
    for place, one in enumerate(sorted(instances, key=rank)):
        colour, words = entry = _entry(one)
        if one.score is not None:
            score = f"{one.score:.0%}" if 0 <= one.score <= 1 else f"{one.score:.3g}"
            words = ": ".join(filter(None, [words, score])) * (place < _MOST_SCORES)
        elif entry in named:
            continue
        if words and tags.put(draw, boxes[one.number], words, colour):
            tagged.append(one)
            named.add(entry)
    return tagged
