"""Draw docs/augment.png: two draws of each step, on pictures that this script makes."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import packer
import reader
from packer.commands.look.drawing import BACKGROUND, draw_tile
from packer.commands.look.scenes import of_dataset

SIDE, CELL, COLUMNS, GAP = 128, 136, 4, 14
STEPS = """
RandomResizedCrop(128, scale=(0.2, 0.6))
RandomCrop(128, padding=32)
CenterCrop(80)
Resize((64, 128))
RandomShortestSize([64, 96, 112])
ScaleJitter(128, (0.4, 1))
RandomHorizontalFlip()
RandomVerticalFlip()
RandomRot90()
RandomRotation(40)
RandomAffine(15, (0.2, 0.2), (0.6, 1), 20)
Pad(32, padding_mode="reflect")
RandomZoomOut(side_range=(1, 2), p=1)
RandomIoUCrop()
RandomPerspective(p=1)
ElasticTransform(100, 6)
ColorJitter(0.4, 0.4, 0.4, 0.2)
RandomPhotometricDistort()
RandomGrayscale(0.5)
RandomSolarize(128)
RandomPosterize(2)
RandomGamma((0.4, 2.5))
GaussianBlur(13, (1, 4))
GaussianNoise(sigma=0.15)
RandomErasing(1)
TrivialAugmentWide()
RandAugment(magnitude=15)
AutoAugment()
Mosaic(128)
MixUp(8)
CutMix(8)
"""
SKIES = (120, 185, 240), (250, 190, 130), (40, 50, 110), (205, 215, 220)
WALLS = (245, 230, 190), (130, 190, 200), (200, 150, 210), (240, 200, 70)


def scene(number: int) -> dict[str, Any]:
    """A house with its box, a tree and the sun. Odd numbers are mirrored."""
    ramp = np.linspace(0, 0.6, 512)[:, None, None].repeat(512, axis=1)
    picture = Image.fromarray((SKIES[number] + ramp * np.subtract(255, SKIES[number])).astype("u1"))
    draw, left = ImageDraw.Draw(picture), 70 + 15 * number
    draw.ellipse((390, 40, 470, 120), (255, 215, 60))
    draw.ellipse((-250, 350, 700, 800), (80, 160 - 20 * number, 70))
    draw.rectangle((405, 300, 425, 420), (105, 70, 40))
    draw.ellipse((360, 190, 470, 330), (25, 105, 55))
    draw.rectangle((left + 20, 250, left + 200, 410), WALLS[number])
    draw.polygon([left, 250, left + 110, 140, left + 220, 250], (195, 55, 45))
    draw.rectangle((left + 45, 310, left + 95, 410), (95, 60, 40))
    draw.rectangle((left + 125, 285, left + 175, 335), (50, 95, 175))
    box = np.float32([[left, 140, left + 220, 410]]) * SIDE / 512
    if number % 2:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        box[:, [0, 2]] = SIDE - box[:, [2, 0]]
    return {"image": picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS), "boxes": box}


def pictures(pack: Path, call: str) -> list[Image.Image]:
    """Of the first scene, the two draws among a dozen that differ most."""
    steps = [eval(f"reader.{call}")]
    dataset = reader.Dataset(pack, ["image"] if "CutMix" in call else None, steps)
    drawn = []
    for shown in of_dataset(dataset, [0, 1, 2, 3] * 12)[:12]:
        side = min(max(shown.scene.sample["image"].shape[:2]), SIDE)
        drawn.append(draw_tile(shown.scene, 0, "", side).flattened())
    values = [np.asarray(one.crop((0, 0, SIDE, SIDE)), float) for one in drawn]
    apart = np.array([[np.abs(a - b).mean() for a in values] for b in values])
    return [drawn[at] for at in divmod(int(apart.argmax()), len(drawn))]


def main(output: str) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        pack = Path(folder) / "scenes.pack"
        fields = {"image": {"normalize": "imagenet"}, "boxes": {"kind": "boxes"}}
        packer.write([scene(number) for number in range(4)], pack, fields=fields)
        stored = of_dataset(reader.Dataset(pack), [0, 1])
        cells = {
            "Two of the pictures": [draw_tile(s.scene, 0, "", SIDE).flattened() for s in stored]
        }
        cells |= {call: pictures(pack, call) for call in STEPS.strip().splitlines()}
    width, height = 2 * CELL + GAP, CELL + 2 * GAP
    rows = -(-len(cells) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * width + GAP // 2, rows * height + GAP), BACKGROUND)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (title, pair) in enumerate(cells.items()):
        x, y = number % COLUMNS * width + GAP, number // COLUMNS * height + GAP
        draw.text((x, y), title, (235, 235, 235), font)
        for place, picture in enumerate(pair):
            sheet.paste(picture, (x + place * CELL, y + 20))
    sheet.save(output, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "docs/augment.png")
