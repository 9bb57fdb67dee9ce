"""Pictures in a grid, each with its name above it, and a legend and its texts below."""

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
_TEXT_LINES, _TEXT_COLOUR = 4, (170, 200, 230)


class _Cell(NamedTuple):
    picture: Image.Image
    caption: str
    legend: Sequence[tags.LegendEntry]
    texts: Sequence[str]


def sheet_file(output: str | os.PathLike[str], command: Command, overwrite: bool) -> SignedFile:
    if Path(output).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise RecipeError(f"the output must end in .png or .jpg, not {output}")
    return SignedFile(output, command, overwrite)


def sheet_of(
    tiles: Iterable[Tile], output: SignedFile | None, together: int = 1, heading: str = ""
) -> Image.Image:
    """Runs of `together` tiles stay in one row, with more space between them than within."""
    cells = [_Cell(t.flattened(), f"{t.index}  {t.name}", t.legend, t.texts) for t in tiles]
    width = max(cell.picture.width for cell in cells)
    height = max(cell.picture.height for cell in cells) + _MARGIN + _CAPTION
    columns = math.sqrt(len(cells) * height / (width + _MARGIN) * 1.4)
    columns = min(max(round(columns / together), 1) * together, len(cells))
    legends = [tags.legend_lines(cell.legend, width) for cell in cells]
    texts = [_text_lines(cell.texts, width) for cell in cells]
    below = [len(legend) + len(lines) for legend, lines in zip(legends, texts, strict=True)]
    tops = [_MARGIN + (_CAPTION + _MARGIN) * bool(heading)]
    for start in range(0, len(cells), columns):
        tops.append(tops[-1] + height + max(below[start : start + columns]) * tags.HEIGHT)
    gap = 3 * _MARGIN * (together > 1)
    lefts = [_MARGIN + n * (width + _MARGIN) + n // together * gap for n in range(columns)]
    sheet = Image.new("RGB", (lefts[-1] + width + _MARGIN, tops[-1]), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    heading = tags.shortened(heading, sheet.width - 2 * _MARGIN)
    draw.text((_MARGIN, _MARGIN), heading, tags.LIGHT, tags.FONT)
    for number, (cell, legend) in enumerate(zip(cells, legends, strict=True)):
        x, y = lefts[number % columns], tops[number // columns]
        draw.text((x, y), tags.shortened(cell.caption, width), tags.LIGHT, tags.FONT)
        sheet.paste(cell.picture, (x, y + _CAPTION))
        y += _CAPTION + cell.picture.height + 2
        tags.draw_legend(draw, x, y, legend)
        for down, line in enumerate(texts[number], len(legend)):
            draw.text((x, y + down * tags.HEIGHT), line, _TEXT_COLOUR, tags.FONT)
    if output is not None:
        _save(sheet, output)
    return sheet


def _text_lines(texts: Sequence[str], width: int) -> list[str]:
    """Each text has a line, and the first ones take those that are left."""
    lines: list[str] = []
    for number, words in enumerate(texts, 1):
        lines += tags.wrapped(words, width, _TEXT_LINES - len(lines) - (len(texts) - number))
    return lines


def _save(sheet: Image.Image, output: SignedFile) -> None:
    data = io.BytesIO()
    if output.path.suffix.lower() == ".png":
        chunks = PngImagePlugin.PngInfo()
        chunks.add_text("Software", output.blank_signature)
        sheet.save(data, "PNG", pnginfo=chunks)
    else:
        sheet.save(data, "JPEG", comment=output.blank_signature)
    output.write(data.getvalue())
