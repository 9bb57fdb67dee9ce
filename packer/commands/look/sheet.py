"""Pictures in a grid, each with a caption above it and a legend below."""

import io
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, PngImagePlugin

from packer.commands.look import tags
from packer.commands.look.drawing import BACKGROUND, Tile
from packer.errors import RecipeError
from packer.output.signed_files import Command, SignedFile

_MARGIN, _CAPTION = 8, 18


class _Cell(NamedTuple):
    picture: Image.Image
    caption: str
    legend: Sequence[tags.LegendEntry]


def sheet_file(output: str | os.PathLike[str], command: Command, overwrite: bool) -> SignedFile:
    if Path(output).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise RecipeError(f"the output must end in .png or .jpg, not {output}")
    return SignedFile(output, command, overwrite)


def sheet_of(tiles: Iterable[Tile], output: SignedFile | None, together: int = 1) -> Image.Image:
    """Runs of `together` tiles stay in one row, with more space between them than within."""
    cells = [_Cell(tile.flattened(), f"{tile.index}  {tile.name}", tile.legend) for tile in tiles]
    width = max(cell.picture.width for cell in cells)
    height = max(cell.picture.height for cell in cells) + _MARGIN + _CAPTION
    columns = math.sqrt(len(cells) * height / (width + _MARGIN) * 1.4)
    columns = min(max(round(columns / together), 1) * together, len(cells))
    legends = [tags.legend_lines(cell.legend, width) for cell in cells]
    tops = [_MARGIN]
    for start in range(0, len(cells), columns):
        lines = max(map(len, legends[start : start + columns]))
        tops.append(tops[-1] + height + lines * tags.HEIGHT)
    gap = 3 * _MARGIN * (together > 1)
    lefts = [_MARGIN + n * (width + _MARGIN) + n // together * gap for n in range(columns)]
    sheet = Image.new("RGB", (lefts[-1] + width + _MARGIN, tops[-1]), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    for number, (cell, legend) in enumerate(zip(cells, legends, strict=True)):
        x, y = lefts[number % columns], tops[number // columns]
        draw.text((x, y), tags.shortened(cell.caption, width), tags.LIGHT, tags.FONT)
        sheet.paste(cell.picture, (x, y + _CAPTION))
        tags.draw_legend(draw, x, y + _CAPTION + cell.picture.height + 2, legend)
    if output is not None:
        _save(sheet, output)
    return sheet


def _save(sheet: Image.Image, output: SignedFile) -> None:
    data = io.BytesIO()
    if output.path.suffix.lower() == ".png":
        chunks = PngImagePlugin.PngInfo()
        chunks.add_text("Software", output.blank_signature)
        sheet.save(data, "PNG", pnginfo=chunks)
    else:
        sheet.save(data, "JPEG", comment=output.blank_signature)
    output.write(data.getvalue())
