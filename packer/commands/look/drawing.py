"""One sample as a small picture with transparent layers of annotations over it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from packer.commands.look import layers, planes, tones
from packer.commands.look.captions import texts_in, title_of
from packer.commands.look.classes import named_masks
from packer.commands.look.samples import in_source_units
from packer.commands.look.scene import Sample, Scene
from packer.commands.look.tags import FONT, LIGHT, LegendEntry, Tags
from reader.errors import PackError
from reader.store.store import Store

BACKGROUND = (28, 30, 34)
_GAP = 2
MOST_PANELS = 6
_FULL_VIEWS = 3  # more of them share the width of so many
Bounds = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass
class Tile:
    """The sample's pixel fields side by side; or one under another, each as a row of views."""

    index: int
    name: str
    picture: Image.Image
    layers: dict[str, Image.Image]  # "masks", "boxes", "keypoints"
    labels: list[int]
    samples: Sequence[Sample]  # the sample, or each of its views
    legend: Sequence[LegendEntry] = ()  # the colours that no tag explains
    texts: Sequence[str] = ()  # its captions and the like
    panels: Sequence[Sequence[Bounds]] = ()  # where each lies in the picture, by rows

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
    legend: list[LegendEntry]


def tile_of(
    store: Store, index: int, side: int, window: tones.Window | None = None,
    wanted: frozenset[int] = frozenset(),
) -> Tile:  # fmt: skip
    return draw_tile(scene_of(store, index, wanted), index, title_of(store, index), side, window)


def scene_of(store: Store, index: int, wanted: frozenset[int] = frozenset()) -> Scene:
    manifest = store.manifest
    if not manifest.grid:
        raise PackError(f"{store.path} has no image or mask field to show")
    if store.fields[manifest.grid].is_volume:
        return planes.stored_scene(store, index, wanted)
    scene = Scene(in_source_units(store, index), store.fields, manifest.classes, manifest.grid)
    return replace(scene, named_masks=named_masks(manifest), wanted=wanted)


def draw_tile(
    scene: Scene, index: int, title: str, side: int, window: tones.Window | None = None
) -> Tile:
    views, subjects = scene.views or [scene], _subjects(scene)
    side = side * _FULL_VIEWS // max(len(views), _FULL_VIEWS)
    rows = [_panels(views, subject, side, window, len(subjects) > 1) for subject in subjects]
    picture, drawn, panels = _joined(rows if scene.views else [[row[0] for row in rows]])
    legend = [entry for row in rows for panel in row for entry in panel.legend]
    legend = list(dict.fromkeys([*_mask_legend(views), *legend]))
    samples = [view.sample for view in views]
    texts = texts_in(scene.sample, scene.fields)
    return Tile(index, title, picture, drawn, scene.labels, samples, legend, texts, panels)


def _mask_legend(views: Sequence[Scene]) -> list[LegendEntry]:
    scene, legend = views[0], []
    masks = [name for name, field in scene.fields.items() if field.kind == "mask"]
    for name in masks:
        values = np.unique(np.concatenate([np.unique(view.sample[name]) for view in views]))
        classes = scene.classes if name in scene.named_masks else {}
        entries = layers.mask_legend(values, classes, scene.fields[name].fill)
        whose = f"{name}: " * (len(masks) > 1)
        legend += [entry._replace(name=whose + entry.name) for entry in entries]
    return legend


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
    return subjects[:MOST_PANELS]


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
        words = [subject.tag if named and not panels else "", view.tag]
        tags = _captioned(picture, ", ".join(filter(None, words)), view.edges)
        drawn, legend = layers.of_instances(view, tags) if name == view.grid else ({}, [])
        under = field.kind == "image" if field.is_volume else name == view.first_of("image")
        if (mask := view.first_of("mask")) and under and "masks" not in drawn:
            drawn = {"masks": layers.tinted(layers.fitted(view.sample[mask], picture.size))} | drawn
        panels.append(_Panel(picture, drawn, legend))
    return panels


def _captioned(picture: Image.Image, words: str, edges: str) -> Tags:
    """Writes what a panel shows at its bottom, and the patient's directions at its edges."""
    draw, tags, (width, height) = ImageDraw.Draw(picture), Tags(picture.size), picture.size
    if words:
        tags.put(draw, (0, height, 0, height), words, LIGHT)
    places = (width // 2 - 4, 0), (width - 10, height // 2 - 7)
    for letter, at in zip(edges, places, strict=False):
        draw.text(at, letter, LIGHT, FONT, stroke_width=1, stroke_fill="black")
    return tags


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
        Image.fromarray(piece.reshape(*part.shape[:2], 3)).resize(size, how)
        for piece, part, size in zip(np.split(colours, ends[:-1]), parts, sizes, strict=True)
    ]


def _joined(
    rows: Sequence[Sequence[_Panel]],
) -> tuple[Image.Image, dict[str, Image.Image], list[list[Bounds]]]:
    widths = [max(p.picture.width for p in column) + _GAP for column in zip(*rows, strict=True)]
    heights = [max(p.picture.height for p in row) + _GAP for row in rows]
    picture = Image.new("RGB", (sum(widths) - _GAP, sum(heights) - _GAP), BACKGROUND)
    drawn: dict[str, Image.Image] = {}
    bounds: list[list[Bounds]] = [[] for _ in rows]
    for down, row in enumerate(rows):
        for along, panel in enumerate(row):
            left, top = sum(widths[:along]), sum(heights[:down])
            picture.paste(panel.picture, (left, top))
            bounds[down].append((left, top, left + panel.picture.width, top + panel.picture.height))
            for kind, layer in panel.layers.items():
                drawn.setdefault(kind, Image.new("RGBA", picture.size)).paste(layer, (left, top))
    return picture, drawn, bounds
