"""`packer preview` and `packer.preview`: a contact sheet."""

import math
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from packer.commands.look.drawing import BACKGROUND, Tile, draw_tile, tile_of
from packer.commands.look.inspection import checked_sample
from packer.commands.look.layers import FONT, one_line
from packer.commands.look.tones import Window
from packer.errors import RecipeError
from reader.errors import PackError
from reader.store.pack import Pack, store_of
from reader.store.store import Store

_MARGIN, _CAPTION = 8, 18
_COUNT, _SIDE = 12, 320


def preview(data: Any, output: str | os.PathLike[str] | None = None) -> Image.Image:
    """A contact sheet of a pack or its path, a dataset, a batch or a sample. `output` saves it too.

    A pack or a dataset shows 12 random samples, the same at every call, and a batch its first 64.
    A batch does not say what its keys are or how it was normalized, so its values decide.
    """
    if output is not None:
        _check_output(output)
    if isinstance(data, Pack | str | os.PathLike):
        store = store_of(data)
        tiles = _stored_tiles(store, _some(len(store)))
    else:
        from packer.commands.look import scenes  # it imports torch

        if isinstance(data, Mapping):
            shown = scenes.of_batch(data)
        else:
            scenes.check_dataset(data)
            shown = scenes.of_dataset(data, _some(len(data)))
        tiles = (draw_tile(one.scene, one.number, one.title, _SIDE) for one in shown)
    return _sheet(tiles, output)


def write_sheet(
    store: Store, output: str, samples: Sequence[int] = (), count: int = _COUNT, seed: int = 0,
    size: int = _SIDE, window: Window | None = None,
) -> dict[str, Any]:  # fmt: skip
    _check_output(output)
    if window and window[0] >= window[1]:
        raise RecipeError("--window is LOW HIGH, not level and width")
    chosen = [checked_sample(store, index) for index in samples] or _some(len(store), count, seed)
    _sheet(_stored_tiles(store, chosen, size, window), output)
    return {"output": output, "samples": chosen}


def _check_output(output: str | os.PathLike[str]) -> None:
    if Path(output).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise RecipeError(f"the output must end in .png or .jpg, not {output}")


def _some(total: int, count: int = _COUNT, seed: int = 0) -> list[int]:
    if not total:
        raise PackError("there are no samples to show")
    return sorted(random.Random(seed).sample(range(total), min(count, total)))


def _stored_tiles(
    store: Store, chosen: list[int], side: int = _SIDE, window: Window | None = None
) -> Iterator[Tile]:
    for index in chosen:
        tile = tile_of(store, index, side, window)
        if tile.labels and "boxes" not in tile.layers:
            label = store.manifest.classes.get(tile.labels[0], tile.labels[0])
            tile.name = f"[{label}] {tile.name}"
        yield tile


def _sheet(tiles: Iterable[Tile], output: str | os.PathLike[str] | None) -> Image.Image:
    cells = [(tile.flattened(), one_line(f"{tile.index}  {tile.name}")) for tile in tiles]
    width = max(picture.width for picture, _ in cells) + _MARGIN
    height = max(picture.height for picture, _ in cells) + _MARGIN + _CAPTION
    columns = min(max(round(math.sqrt(len(cells) * height / width * 1.4)), 1), len(cells))
    rows = math.ceil(len(cells) / columns)
    sheet = Image.new("RGB", (columns * width + _MARGIN, rows * height + _MARGIN), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    for number, (picture, caption) in enumerate(cells):
        x, y = number % columns * width + _MARGIN, number // columns * height + _MARGIN
        while caption and FONT.getlength(caption) > width - _MARGIN:
            caption = caption[:-1]
        draw.text((x, y), caption, (225, 225, 225), FONT)
        sheet.paste(picture, (x, y + _CAPTION))
    if output is not None:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        sheet.save(output)
    return sheet
