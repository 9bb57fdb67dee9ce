"""One sample as a small picture with transparent layers of annotations over it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from packer import text
from packer.commands.look import tones
from packer.commands.look.samples import in_source_units
from packer.pipeline.identities import name_of
from reader.errors import PackError
from reader.format import resample
from reader.format.manifest import Field
from reader.store.store import Store

BACKGROUND = (28, 30, 34)
FONT = ImageFont.load_default(11)
_GAP = 2
_MOST_PANELS = 6


@dataclass
class Scene:
    """A sample and what each key is. Its images are (H, W, C) arrays in their fields' units."""

    sample: dict[str, Any]
    fields: Mapping[str, Field]
    classes: Mapping[int, str]
    grid: str  # the picture that instances lie on

    def first_of(self, kind: str) -> str | None:
        return next((name for name, field in self.fields.items() if field.kind == kind), None)


@dataclass
class Tile:
    """The sample's pixel fields side by side."""

    index: int
    name: str
    picture: Image.Image
    layers: dict[str, Image.Image]  # "masks", "boxes", "keypoints"
    labels: list[int]
    sample: dict[str, Any]

    def flattened(self) -> Image.Image:
        picture = self.picture.convert("RGBA")
        for layer in self.layers.values():
            picture.alpha_composite(layer)
        return picture.convert("RGB")


def one_line(words: object, most: int = 120) -> str:
    return text.printable(str(words))[:most].replace("\n", " ")


def tile_of(store: Store, index: int, side: int, window: tones.Window | None = None) -> Tile:
    if not any(field.has_pixels for field in store.fields.values()):
        raise PackError(f"{store.path} has no image or mask field to show")
    sample, manifest = in_source_units(store, index), store.manifest
    scene = Scene(sample, store.fields, manifest.classes, str(manifest.grid))
    return draw_tile(scene, index, name_of(store, index), side, window)


def draw_tile(
    scene: Scene, index: int, title: str, side: int, window: tones.Window | None = None
) -> Tile:
    fields = {name: field for name, field in scene.fields.items() if field.has_pixels}
    sample, names = scene.sample, list(fields)[:_MOST_PANELS]
    panels = {name: _panel(sample[name], fields[name], side, window) for name in names}
    width = sum(panel.width + _GAP for panel in panels.values()) - _GAP
    picture = Image.new("RGB", (width, max(p.height for p in panels.values())), BACKGROUND)
    label = scene.first_of("label")
    labels = np.ravel(sample[label]).tolist() if label else []
    layers: dict[str, Image.Image] = {}
    left = 0
    for name, panel in panels.items():
        picture.paste(panel, (left, 0))
        if len(panels) > 1:
            _tag(ImageDraw.Draw(picture), (left, panel.height - 14), name, (230, 230, 230))
        drawn = _instances(scene, labels, panel.size) if name == scene.grid else {}
        mask = scene.first_of("mask")
        if mask and name == scene.first_of("image") and "masks" not in drawn:
            drawn = {"masks": _tinted(_fitted(sample[mask], panel.size))} | drawn
        for kind, layer in drawn.items():
            layers.setdefault(kind, Image.new("RGBA", picture.size)).paste(layer, (left, 0))
        left += panel.width + _GAP
    return Tile(index, title, picture, layers, labels, sample)


def _panel(pixels: np.ndarray, field: Field, side: int, window: tones.Window | None) -> Image.Image:
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    if field.kind == "mask":
        return Image.fromarray(tones.mask_colours(_fitted(pixels, size)))
    step = max(int(0.4 / scale), 1)  # a huge picture is thinned out first
    picture = Image.fromarray(tones.shown(pixels[::step, ::step], field, window))
    return picture.resize(
        size, Image.Resampling.NEAREST if scale > 1.5 else Image.Resampling.LANCZOS
    )


def _fitted(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return resample.resize(mask[..., None], size[::-1], "nearest")[..., 0]


def _tinted(mask: np.ndarray) -> Image.Image:
    return Image.fromarray(np.dstack([tones.mask_colours(mask), (mask != 0) * np.uint8(110)]))


def _instances(scene: Scene, labels: list[int], size: tuple[int, int]) -> dict[str, Image.Image]:
    sample, classes = scene.sample, scene.classes
    scale = np.divide(size, sample[scene.grid].shape[1::-1])
    label, layers = scene.first_of("label"), {}
    labels = labels if label and scene.fields[label].per_instance else []

    def colour(instance: int) -> tuple[int, int, int]:
        return tones.colour(labels[instance] if labels else instance)

    if name := scene.first_of("instance_masks"):
        tint = np.zeros((*size[::-1], 4), np.uint8)
        small = [_fitted(mask, size) > 0 for mask in sample[name]]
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
            _tag(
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


def _tag(
    draw: ImageDraw.ImageDraw, at: tuple[float, float], words: object, colour: tuple[int, int, int]
) -> None:
    line = one_line(words, 30)
    draw.rectangle((*at, at[0] + FONT.getlength(line) + 3, at[1] + 13), colour)
    draw.text((at[0] + 2, at[1]), line, "black", FONT)
