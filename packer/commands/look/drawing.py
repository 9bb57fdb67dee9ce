"""One sample as a small picture with transparent layers of annotations over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from packer.commands.look import layers, planes, tones
from packer.commands.look.samples import in_source_units
from packer.commands.look.scene import Scene
from packer.pipeline.identities import name_of
from reader.errors import PackError
from reader.store.store import Store

BACKGROUND = (28, 30, 34)
_LIGHT = (230, 230, 230)
_GAP = 2
_MOST_PANELS = 6
_FULL_VIEWS = 3  # more of them share the width of so many


@dataclass
class Tile:
    """The sample's pixel fields side by side; or one under another, each as a row of views."""

    index: int
    name: str
    picture: Image.Image
    layers: dict[str, Image.Image]  # "masks", "boxes", "keypoints"
    labels: list[int]
    samples: list[dict[str, Any]]  # the sample, or each of its views

    def flattened(self) -> Image.Image:
        picture = self.picture.convert("RGBA")
        for layer in self.layers.values():
            picture.alpha_composite(layer)
        return picture.convert("RGB")


class _Subject(NamedTuple):
    """A pixel field, or one channel of a volume."""

    name: str
    channel: int | None
    tag: str


class _Panel(NamedTuple):
    picture: Image.Image
    layers: dict[str, Image.Image]
    tag: str
    edges: str


def tile_of(store: Store, index: int, side: int, window: tones.Window | None = None) -> Tile:
    manifest = store.manifest
    if not manifest.grid:
        raise PackError(f"{store.path} has no image or mask field to show")
    if store.fields[manifest.grid].is_volume:
        scene = planes.stored_scene(store, index)
    else:
        scene = Scene(in_source_units(store, index), store.fields, manifest.classes, manifest.grid)
    return draw_tile(scene, index, name_of(store, index), side, window)


def draw_tile(
    scene: Scene, index: int, title: str, side: int, window: tones.Window | None = None
) -> Tile:
    views, subjects = scene.views or [scene], _subjects(scene)
    side = side * _FULL_VIEWS // max(len(views), _FULL_VIEWS)
    rows = [_panels(views, subject, side, window, len(subjects) > 1) for subject in subjects]
    picture, drawn = _joined(rows if scene.views else [[row[0] for row in rows]])
    return Tile(index, title, picture, drawn, scene.labels, [view.sample for view in views])


def _subjects(scene: Scene) -> list[_Subject]:
    """A volume's channels are contrasts, not colours, and its first mask is only laid over them."""
    subjects = []
    for name, field in scene.fields.items():
        if field.is_volume and field.has_channels:
            count = field.channels
            numbers = [f" {c + 1}/{count}" * (count > 1) for c in range(count)]
            subjects += [_Subject(name, c, f"{name}{number}") for c, number in enumerate(numbers)]
        elif field.has_pixels:
            laid_over = name == scene.first_of("mask") and scene.first_of("image")
            subjects += [] if field.is_volume and laid_over else [_Subject(name, None, name)]
    return subjects[:_MOST_PANELS]


def _panels(
    views: Sequence[Scene], subject: _Subject, side: int, window: tones.Window | None, named: bool
) -> list[_Panel]:
    """One for each view, all to one scale."""
    name, field = subject.name, views[0].fields[subject.name]
    extents = np.array([view.extent or view.sample[name].shape[:2] for view in views])
    scaled = np.rint(extents * (side / extents.max())).clip(1).astype(int).tolist()
    sizes = [(width, height) for height, width in scaled]
    panels: list[_Panel] = []
    for view, picture in zip(views, _pictures(views, subject, sizes, window), strict=True):
        drawn = layers.of_instances(view, picture.size) if name == view.grid else {}
        under = field.kind == "image" if field.is_volume else name == view.first_of("image")
        if (mask := view.first_of("mask")) and under and "masks" not in drawn:
            drawn = {"masks": layers.tinted(layers.fitted(view.sample[mask], picture.size))} | drawn
        words = [subject.tag if named and not panels else "", view.tag]
        panels.append(_Panel(picture, drawn, ", ".join(filter(None, words)), view.edges))
    return panels


def _pictures(
    views: Sequence[Scene], subject: _Subject, sizes: Sequence[tuple[int, int]],
    window: tones.Window | None,
) -> list[Image.Image]:  # fmt: skip
    field, parts = views[0].fields[subject.name], [view.sample[subject.name] for view in views]
    if field.kind == "mask":
        fitted = map(layers.fitted, parts, sizes)
        return [Image.fromarray(tones.mask_colours(mask)) for mask in fitted]
    scale = max(sizes[0]) / max(parts[0].shape[:2])
    step = max(int(0.4 / scale), 1) if not field.is_volume else 1  # a huge picture is thinned out
    parts = [part[::step, ::step] for part in parts]
    # As one long row, so that a value has one colour in all views.
    row = np.concatenate([part.reshape(1, -1, part.shape[2]) for part in parts], axis=1)
    colours = tones.shown(row, field, window, subject.channel)[0]
    ends = np.cumsum([part[..., 0].size for part in parts])
    sharp = scale > 1.5 or field.kind != "image"  # holes are not blended
    how = Image.Resampling.NEAREST if sharp else Image.Resampling.LANCZOS
    return [
        Image.fromarray(own.reshape(*part.shape[:2], 3)).resize(size, how)
        for own, part, size in zip(np.split(colours, ends[:-1]), parts, sizes, strict=True)
    ]


def _joined(rows: Sequence[Sequence[_Panel]]) -> tuple[Image.Image, dict[str, Image.Image]]:
    widths = [max(p.picture.width for p in column) + _GAP for column in zip(*rows, strict=True)]
    heights = [max(p.picture.height for p in row) + _GAP for row in rows]
    picture = Image.new("RGB", (sum(widths) - _GAP, sum(heights) - _GAP), BACKGROUND)
    draw, drawn = ImageDraw.Draw(picture), dict[str, Image.Image]()
    for down, row in enumerate(rows):
        for along, panel in enumerate(row):
            left, top, (width, height) = (
                sum(widths[:along]),
                sum(heights[:down]),
                panel.picture.size,
            )
            picture.paste(panel.picture, (left, top))
            if panel.tag:
                layers.tag(draw, (left, top + height - 14), panel.tag, _LIGHT)
            places = (left + width // 2 - 4, top), (left + width - 10, top + height // 2 - 7)
            for letter, at in zip(panel.edges, places, strict=False):
                draw.text(at, letter, _LIGHT, layers.FONT, stroke_width=1, stroke_fill="black")
            for kind, layer in panel.layers.items():
                drawn.setdefault(kind, Image.new("RGBA", picture.size)).paste(layer, (left, top))
    return picture, drawn
