"""128x128 crops of 2048x2048 pictures, which are collages of photos, from each lossless storage."""

import warnings
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from bench_common import microseconds, parser
from PIL import Image

import packer
import reader

_SIDE, _CROP, _PICTURES, _BATCH, _ROUNDS = 2048, 128, 8, 8, 5


def collage(photos: list[Path], seed: int) -> np.ndarray:
    """Photos at their own size, so that it compresses as they do."""
    canvas, order = Image.new("RGB", (_SIDE, _SIDE)), np.random.default_rng(seed)
    for top in range(0, _SIDE, 300):
        for left in range(0, _SIDE, 330):
            with Image.open(photos[order.integers(len(photos))]) as photo:
                canvas.paste(photo.convert("RGB"), (left, top))
    return np.asarray(canvas)


def main() -> None:
    arguments = parser(__doc__).parse_args()
    warnings.filterwarnings("ignore", ".* stored as zstd")
    photos = sorted(arguments.coco.glob("train2017/*.jpg"))
    colour = [collage(photos, seed) for seed in range(_PICTURES)]
    deep = [(picture @ np.array([5, 9, 2])).astype(np.uint16) for picture in colour]
    for title, pictures in (("8-bit RGB", colour), ("12-bit gray", deep)):
        sides, sizes = {}, {}
        for storage in ("zstd", "tiles", "raw"):
            fields = {"image": {"kind": "image", "storage": storage}}
            path = arguments.work / "tiles" / f"{title} {storage}.pack"
            sizes[storage] = packer.write(
                [{"image": p} for p in pictures], path, fields=fields, overwrite=True
            )
            dataset = reader.Dataset(path, augment=[reader.RandomCrop(_CROP)])
            order = list(range(_PICTURES)) * 100_000
            loader = reader.Loader(dataset, _BATCH, sampler=order, threads=0)
            sides[storage] = partial(next, iter(loader))
        turns = [{s: microseconds(b, _BATCH) for s, b in sides.items()} for _ in range(_ROUNDS)]
        times = {side: median(turn[side] for turn in turns) for side in sides}
        for side, us in times.items():
            space = sizes[side]["bytes"] / sizes["zstd"]["bytes"]
            print(f"{title}, {side}: {us:,.0f} us ({times['zstd'] / us:.1f}x), space {space:.2f}x")


if __name__ == "__main__":
    main()
