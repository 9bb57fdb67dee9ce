"""Annotations as transparent layers of a picture's size."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from packer import text
from packer.commands.look import tones
from packer.commands.look.scene import Scene
from reader.format import resample

FONT = ImageFont.load_default(11)


def one_line(words: object, most: int = 120) -> str:
    return text.printable(str(words))[:most].replace("\n", " ")


def fitted(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return resample.resize(mask[..., None], size[::-1], "nearest")[..., 0]


def tinted(mask: np.ndarray) -> Image.Image:
    return Image.fromarray(np.dstack([tones.mask_colours(mask), (mask != 0) * np.uint8(110)]))


def of_instances(scene: Scene, size: tuple[int, int]) -> dict[str, Image.Image]:
    sample, classes = scene.sample, scene.classes
    scale = np.divide(size, sample[scene.grid].shape[1::-1])
    label, layers = scene.first_of("label"), {}
    labels = scene.labels if label and scene.fields[label].per_instance else []

    def colour(instance: int) -> tuple[int, int, int]:
        return tones.colour(labels[instance] if labels else instance)

    if name := scene.first_of("instance_masks"):
        tint = np.zeros((*size[::-1], 4), np.uint8)
        small = [fitted(mask, size) > 0 for mask in sample[name]]
        for i in sorted(range(len(small)), key=lambda i: -small[i].sum()):
            tint[small[i]] = (*colour(i), 120)
        layers["masks"] = Image.fromarray(tint)
    if name := scene.first_of("boxes"):
        draw = ImageDraw.Draw(layers.setdefault("boxes", Image.new("RGBA", size)))
        boxes = (sample[name] * np.tile(scale, 2)).clip(0, np.tile(size, 2) - 1)
        for i, box in enumerate(boxes.tolist()):
            draw.rectangle(box, outline=colour(i))
        for label_, i in {
            labels[i]: i for i in np.argsort(boxes[:, 2] - boxes[:, 0]) if labels
        }.items():
            tag(
                draw,
                (boxes[i, 0], max(boxes[i, 1] - 13, 0)),
                classes.get(label_, label_),
                colour(i),
            )
    if name := scene.first_of("keypoints"):
        draw = ImageDraw.Draw(layers.setdefault("keypoints", Image.new("RGBA", size)))
        for points in sample[name]:
            seen = {k: tuple(p[:2] * scale) for k, p in enumerate(points) if p[2] > 0}
            for a, b in scene.fields[name].skeleton:
                if a in seen and b in seen:
                    draw.line([seen[a], seen[b]], "white")
            for k, (x, y) in seen.items():
                draw.ellipse((x - 2, y - 2, x + 2, y + 2), tones.colour(k), "black")
    return layers


def tag(
    draw: ImageDraw.ImageDraw, at: tuple[float, float], words: object, colour: tuple[int, int, int]
) -> None:
    line = one_line(words, 30)
    draw.rectangle((*at, at[0] + FONT.getlength(line) + 3, at[1] + 13), colour)
    draw.text((at[0] + 2, at[1]), line, "black", FONT)
