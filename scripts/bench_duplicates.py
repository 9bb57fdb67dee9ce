"""`packer duplicates`: the copies that it finds and its false pairs, then its cost on a large pack.

A copy has two thirds of the size and JPEG quality 50. The large pack's pictures are collages of
four random windows of the photos, so they are distinct but have the statistics of photos.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from bench_common import memory_mb, parser
from PIL import Image

import packer
from packer.commands.duplicates.search import duplicates
from reader.store.pack import store_of

SIDE = 96  # of a collage
EVERY = 100  # one collage in so many is a copy of the one before it
PADDED = {"resize": {"size": [320, 320], "fit": "pad"}}
SETTINGS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "own sizes": ({}, {}),
    "224 x 224": ({"resize": [224, 224]}, {"resize": [224, 224]}),
    "padded float16 against 128 x 160 uint16": (
        PADDED | {"storage": "float16", "normalize": "imagenet"},
        {"resize": [128, 160], "dtype": "uint16"},
    ),
    "own sizes against padded jpeg": ({}, PADDED | {"storage": "jpeg"}),
}


def saved_again(picture: Image.Image) -> bytes:
    data = io.BytesIO()
    picture.resize((picture.width * 2 // 3, picture.height * 2 // 3)).save(data, "JPEG", quality=50)
    return data.getvalue()


def accuracy(photos: list[Path], work: Path) -> None:
    for side in ("photos", "copies"):
        shutil.rmtree(work / side, ignore_errors=True)
        (work / side).mkdir(parents=True)
    for number, path in enumerate(photos):
        picture = Image.open(path).convert("RGB")
        picture.save(work / f"photos/{number:06}.bmp")
        (work / f"copies/{number:06}.jpg").write_bytes(saved_again(picture))
    for name, settings in SETTINGS.items():
        stores = []
        for side, keys in zip(("photos", "copies"), settings, strict=True):
            recipe = {"source": {"type": "folder", "root": str(work / side)}, **keys}
            stores.append(
                store_of(
                    packer.build(recipe, work / f"{side}.pack", workers=0, overwrite=True)["output"]
                )
            )
        pairs = duplicates(*stores)["pairs"]
        false = [pair for pair in pairs if pair[0] != pair[1]] + duplicates(stores[0])["pairs"]
        found = sum(i == j for i, j in pairs)
        print(f"{name}: {found} of {len(photos)} copies, {len(false)} false pairs")
        for i, j in false[:5]:
            print(f"  {photos[i]} and {photos[j]}")


class Collages:
    def __init__(self, photos: list[Path], count: int) -> None:
        self.count = count
        self.photos = np.stack([Image.open(p).convert("RGB").resize((160, 160)) for p in photos])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        if index % EVERY == 1:
            return {"image": Image.open(io.BytesIO(saved_again(self[index - 1]["image"])))}
        rng, pixels = np.random.default_rng(index), np.empty((SIDE, SIDE, 3), np.uint8)
        y, x = rng.integers(SIDE // 4, SIDE * 3 // 4, 2)
        for part in (pixels[:y, :x], pixels[:y, x:], pixels[y:, :x], pixels[y:, x:]):
            photo, top, left = rng.integers(
                [len(self.photos), 160 - len(part), 160 - part.shape[1]]
            )
            part[:] = self.photos[photo, top:, left:][: len(part), : part.shape[1]]
        return {"image": Image.fromarray(pixels)}


def scale(photos: list[Path], count: int, work: Path) -> None:
    pack = packer.write(Collages(photos, count), work / "collages.pack", overwrite=True)["output"]
    command = [sys.executable, "-m", "packer", "duplicates", pack, "--json"]
    start, cpu, peak = time.perf_counter(), os.times(), 0.0
    with open(work / "result.json", "w") as file, subprocess.Popen(command, stdout=file) as process:
        while process.poll() is None:
            with suppress(OSError, StopIteration):  # it has just ended
                peak = max(peak, memory_mb(process.pid))
            time.sleep(0.1)
    seconds, used = time.perf_counter() - start, sum(os.times()[2:4]) - sum(cpu[2:4])
    result = json.loads((work / "result.json").read_text())
    found = sum(j == i + 1 and j % EVERY == 1 for i, j in result["pairs"])
    copies, false = len(range(1, count, EVERY)), len(result["pairs"]) - found
    print(
        f"{count:,} collages: {seconds:.0f} s, {used:.0f} s of CPU, {peak:.0f} MB of private memory"
    )
    print(f"  {found:,} of {copies:,} copies, {false} false pairs")
    print(f"  of {count * (count - 1) // 2:,} pairs, {result['compared']:,} compared by signature")
    print(f"  and {result['checked']:,} checked by their pictures")


if __name__ == "__main__":
    options = parser(__doc__, coco=False)
    options.add_argument(
        "folders", type=Path, nargs="+", help="of JPEG photos that are all distinct"
    )
    options.add_argument("--samples", type=int, default=100_000)
    given = options.parse_args()
    paths = [
        p
        for f in given.folders
        for p in sorted(f.rglob("*"))
        if p.suffix.lower() in (".jpg", ".jpeg")
    ]
    accuracy(paths, given.work.resolve() / "duplicates")
    if given.samples:
        scale(paths, given.samples, given.work.resolve() / "duplicates")
