"""The pictures and values that a sample shows once it is opened."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace

from PIL import Image

from packer.commands.look.drawing import MOST_PANELS, Tile, draw_tile
from packer.commands.look.scene import Scene
from packer.commands.report import values as report_values
from packer.commands.report.census import Census
from packer.commands.report.instances import Instances
from packer.commands.report.words import safe
from reader.store.store import Store

_SMALLEST, _LARGEST, _LARGEST_OF_SEVERAL = 448, 800, 600  # sides, in pixels


def close_up(store: Store, census: Census, scene: Scene, index: int) -> str:
    instances = Instances(scene, census)
    members = _members(store, scene, index, "".join(instances.numbers()))
    values = report_values.rows(store, census, index, scene.sample)
    return (
        f'<div class="members">{"".join(members)}</div>'
        f'<div class="facts">{"".join(instances.table())}<dl>{"".join(values)}</dl></div>'
    )


def longest_side(store: Store, index: int) -> int:
    names = [name for name, field in store.fields.items() if field.has_pixels]
    return max(max(store.size(name, index)) for name in names)


def _members(store: Store, scene: Scene, index: int, numbers: str) -> Iterator[str]:
    """Each on its own, so that they can stand one under another in a narrow window."""
    members = {name: field for name, field in store.fields.items() if field.has_pixels}
    largest = _LARGEST if len(members) == 1 else _LARGEST_OF_SEVERAL
    stored = longest_side(store, index)
    # Small pictures grow by a whole factor, so that all their pixels are of one size.
    side = min(stored * -(-_SMALLEST // stored), largest)
    for name, field in members.items():
        alone = replace(scene, fields={name: field}, views=scene.views or [scene])
        tile = draw_tile(alone, index, name, side)
        notes = []
        if not field.is_volume and max(size := store.size(name, index)) > side:
            notes.append(f"Reduced from {size[0]}x{size[1]}.")
        drawn = MOST_PANELS if field.is_volume else 3 if field.channels >= 3 else 1
        if field.kind == "image" and field.channels > drawn:
            notes.append(f"Shows the first {drawn} of {field.channels} channels.")
        exact = field.kind == "mask" or stored < side / 4
        if field.is_volume:
            pictures = "".join(_planes(tile, exact))
        else:
            pictures = stack(tile, exact, numbers * (name == scene.grid))
        yield (
            f'<div class="member{" volume" * field.is_volume}" '
            f'style="--ratio:{tile.picture.width / tile.picture.height:.4f}">'
            f"<p><b>{safe(name)}</b> {_source(store, scene, name)} "
            f"<small>{' '.join(notes)}</small></p>"
            f'<div class="scrolls" tabindex="0" role="group" aria-label="{safe(name)}">'
            f"{pictures}</div></div>"
        )


def _planes(tile: Tile, exact: bool) -> Iterator[str]:
    """A picture for each, so that they can stand in a row or in a column, at one scale."""
    for row in tile.panels:
        widths = [right - left for left, _, right, _ in row]
        yield f'<div class="planes" style="--all:{sum(widths)};--widest:{max(widths)}">'
        for bounds, width in zip(row, widths, strict=True):
            layers = {name: layer.crop(bounds) for name, layer in tile.layers.items()}
            plane = replace(tile, picture=tile.picture.crop(bounds), layers=layers)
            yield f'<div style="--width:{width}">{stack(plane, exact)}</div>'
        yield "</div>"


def _source(store: Store, scene: Scene, name: str) -> str:
    keys = [f"{name}_path", *["path"] * (name == (store.first_of("image") or scene.grid))]
    paths = [path for key in keys if isinstance(path := scene.sample.get(key), str) and path]
    return safe(paths[0], 1000) if paths else "<small>The pack does not name its file.</small>"


def stack(tile: Tile, exact: bool, numbers: str = "") -> str:
    """Flat colours take less room without loss."""
    layers = "".join(_image(layer, True, name) for name, layer in tile.layers.items())
    return f'<span class="stack">{_image(tile.picture, exact)}{layers}{numbers}</span>'


def _image(picture: Image.Image, exact: bool, layer: str = "") -> str:
    data = io.BytesIO()
    picture.save(data, "webp", lossless=exact, quality=10 if exact else 78, method=1)
    source = f"data:image/webp;base64,{base64.b64encode(data.getvalue()).decode()}"
    size = f'width="{picture.width}" height="{picture.height}"'
    return f'<img class="{layer}" alt="" {size} src="{source}">'
