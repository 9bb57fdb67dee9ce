"""`packer preview`: a contact sheet."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from packer.commands.look.drawing import BACKGROUND, FONT, one_line, tile_of
from packer.commands.look.inspection import checked_sample
from packer.commands.look.tones import Window
from packer.errors import RecipeError
from reader.store.store import Store

_MARGIN, _CAPTION = 8, 18


def preview(
    store: Store, output: str, samples: Sequence[int] = (), count: int = 12, seed: int = 0,
    size: int = 320, window: Window | None = None,
) -> dict[str, Any]:  # fmt: skip
    if Path(output).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise RecipeError(f"the output must end in .png or .jpg, not {output}")
    if window and window[0] >= window[1]:
        raise RecipeError("--window is LOW HIGH, not level and width")
    chosen = [checked_sample(store, index) for index in samples]
    chosen = chosen or sorted(random.Random(seed).sample(range(len(store)), min(count, len(store))))
    cells = []
    for index in chosen:
        tile = tile_of(store, index, size, window)
        single = tile.labels and "boxes" not in tile.layers
        label = f"[{store.manifest.classes.get(tile.labels[0], tile.labels[0])}] " if single else ""
        cells.append((tile.flattened(), one_line(f"{index}  {label}{tile.name}")))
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
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    sheet.save(output)
    return {"output": output, "samples": chosen}
