"""EXR triplets, super-resolution crops and DICOM pairs: `Loader` against decoding on every read."""

import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import OpenEXR
import pydicom
import torch
from bench_common import epoch_of, memory_mb, parser, rates
from make_example_data import made, write_exr, write_slice
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import packer
import reader

LABELS, CLASSES, EXR_SIDE = 100_000, 1000, 64


class Usual(Dataset[dict[str, torch.Tensor]]):
    def __init__(self, read: Callable[[int], dict[str, Any]], size: int) -> None:
        self.read, self.size = read, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {key: torch.from_numpy(value) for key, value in self.read(index).items()}


def packed(root: Path, source: dict[str, Any], **keys: Any) -> reader.Dataset:
    recipe = {"source": {"root": root} | source, **keys}
    return reader.Dataset(packer.build(recipe, root.with_suffix(".pack"), overwrite=True)["output"])


def triplets(photos: list[np.ndarray], root: Path) -> tuple[Any, Any, str]:
    size = LABELS // CLASSES
    if not root.exists():
        for i in range(LABELS):
            path = made(root / str(i // size) / f"{i}.exr")
            if i < 1000:
                crop = photos[i % len(photos)][i % 97 :, i % 89 :][:EXR_SIDE, :EXR_SIDE]
                write_exr(path, (crop / 128) ** 2.2)
            else:
                os.link(root / str(i % 1000 // size) / f"{i % 1000}.exr", path)

    def picture(i: int) -> np.ndarray:
        pixels = OpenEXR.File(f"{root}/{i // size}/{i}.exr").channels()["RGB"].pixels
        return pixels.transpose(2, 0, 1).astype(np.float32, order="C")

    def read(index: int) -> dict[str, Any]:
        anchor = random.randrange(LABELS)
        start = anchor // size * size
        positive = start + (anchor + random.randrange(1, size)) % size
        negative = (start + random.randrange(size, LABELS)) % LABELS
        return {
            "anchor": picture(anchor),
            "positive": picture(positive),
            "negative": picture(negative),
        }

    dataset = packed(root, {"type": "folder"}, normalize={"mean": 0, "std": 1})
    return Usual(read, 3200), reader.TripletDataset(dataset), "anchor"


def superresolution(photos: list[np.ndarray], root: Path) -> tuple[Any, Any, str]:
    for i in range(0 if root.exists() else 40):
        tiles = [cv2.resize(photos[(i + k) % len(photos)], (510, 452)) for k in range(12)]
        mosaic = np.vstack([np.hstack(tiles[row : row + 4]) for row in (0, 4, 8)])
        cv2.imwrite(str(made(root / f"{i}.png")), mosaic)

    def read(index: int) -> dict[str, Any]:
        pixels = cv2.imread(f"{root}/{index % 40}.png", cv2.IMREAD_COLOR_RGB)
        side = round(48 * random.uniform(1, 4))
        top, left = (random.randint(0, limit - side) for limit in pixels.shape[:2])
        hr = pixels[top : top + side, left : left + side]
        lr = np.asarray(Image.fromarray(hr).resize((48, 48), Image.Resampling.BICUBIC))
        y, x = np.divmod(np.random.choice(side * side, 2304, replace=False), side)
        coord = ((2 * np.stack([y, x], 1) + 1) / side - 1).astype(np.float32)
        scale = np.float32(1 / 255)
        return {"lr": lr.transpose(2, 0, 1) * scale, "coord": coord, "target": hr[y, x] * scale}

    dataset = packed(root, {"type": "folder"}, normalize="unit")
    return Usual(read, 128), reader.SuperResolutionDataset(dataset, queries=2304, repeat=100), "lr"


def ct(photos: list[np.ndarray], root: Path) -> tuple[Any, Any, str]:
    for i in range(0 if root.exists() else 1000):
        values = cv2.resize(photos[i % len(photos)][..., 1], (512, 512)).astype(int) * 8 - 1000
        for dose in ("low", "full"):
            write_slice(root / dose / f"{i}.dcm", values + (dose == "low"), dose, i)

    def picture(path: str) -> np.ndarray:
        values = pydicom.pixels.pixel_array(path).astype(np.float32)[None]
        values -= values.min()  # minmax cancels the slope and the intercept
        values /= max(values.max(), 1)
        return values

    def read(index: int) -> dict[str, Any]:
        return {dose: picture(f"{root}/{dose}/{index}.dcm") for dose in ("low", "full")}

    source = {"type": "pairs", "members": {"low": "low", "full": "full"}}
    return Usual(read, 1000), packed(root, source, normalize="minmax"), "low"


def main() -> None:
    arguments = parser(__doc__).parse_args()
    cv2.setNumThreads(0)
    photos = [cv2.imread(str(path)) for path in sorted(arguments.coco.glob("train2017/*"))[:50]]
    for job, batch_size in [(triplets, 64), (superresolution, 16), (ct, 16)]:
        usual, ours, key = job(photos, arguments.work.resolve() / job.__name__)
        theirs = DataLoader(
            usual, batch_size, shuffle=True, num_workers=2, persistent_workers=True,
            multiprocessing_context="fork",
        )  # fmt: skip
        epoch = epoch_of(reader.Loader(ours, batch_size, shuffle=True), key)
        slow, fast = rates({"usual": epoch_of(theirs, key), "ours": epoch}).values()
        del theirs
        memory = [f"{memory_mb():.0f}" for _ in range(5) if epoch()]
        print(
            f"{job.__name__}: {slow:,.0f} against {fast:,.0f} samples/s, {fast / slow:.1f}x; "
            f"Pss_Anon over five epochs: {', '.join(memory)} MB"
        )


if __name__ == "__main__":
    main()
