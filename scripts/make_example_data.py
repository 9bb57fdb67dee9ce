"""Draw the small data sets that the recipes in examples/ are built from."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

SHAPES = {"triangle": 3, "square": 4, "hexagon": 6}


def backdrop(rng: np.random.Generator, height: int, width: int) -> Image.Image:
    corners = rng.integers(40, 200, (3, 3, 3), np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BICUBIC)


def draw_shape(rng: np.random.Generator, picture: Image.Image, corners: int) -> np.ndarray:
    """Draw a regular polygon at a random place, and return its points."""
    radius = rng.uniform(0.1, 0.25) * min(picture.size)
    centre = rng.uniform(radius, np.array(picture.size) - radius)
    angles = rng.uniform(0, 6.3) + np.arange(corners) * 2 * np.pi / corners
    points: np.ndarray = (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round(1)
    colour = tuple(rng.integers(0, 256, 3).tolist())
    ImageDraw.Draw(picture).polygon(points.ravel().tolist(), fill=colour)
    return points


def made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def coco(root: Path, rng: np.random.Generator) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(48):
        height, width = rng.integers(300, 500, 2).tolist()
        picture, name = backdrop(rng, height, width), f"{number:04}.jpg"
        for corners in rng.choice(list(SHAPES.values()), rng.integers(1, 5)).tolist():
            points = draw_shape(rng, picture, corners)
            low, high = points.min(axis=0), points.max(axis=0)
            annotations.append({
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": corners,
                "bbox": [*low, *(high - low)],
                "segmentation": [points.ravel().tolist()],
                "iscrowd": 0,
            })  # fmt: skip
        picture.save(made(root / f"images_{'ab'[number % 2]}" / name), quality=92)
        images.append({"id": number, "file_name": name, "height": height, "width": width})
    categories = [{"id": corners, "name": name} for name, corners in SHAPES.items()]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "instances.json").write_text(json.dumps(content))


SETS = [coco]

if __name__ == "__main__":
    for make in SETS:
        make(Path(sys.argv[1]) / make.__name__, np.random.default_rng(0))
