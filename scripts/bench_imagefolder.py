"""The training loop of examples/imagenet.py without a model: torchvision's ImageFolder, and ours.

The photos are at their own size. Each side runs with each number of workers, and its best counts.
The first epoch is left out, and the files are in the page cache for all.
"""

import os
import runpy
import shutil
import time
from pathlib import Path
from unittest import mock

import torchvision
from bench_common import epoch_of, parser, rates
from torch.utils.data import DataLoader

import packer
import reader
from packer.pipeline import folder_packs
from reader.machine import usable_cores

EXAMPLE = Path(__file__).parents[1] / "examples/imagenet.py"
BATCH, CLASSES = 64, 10
STOCK, CHANGED, LOADER = "torchvision", "one import changed", "with reader.Loader"
TARGETS = {CHANGED: 3, LOADER: 6}


def class_folders(coco: Path, root: Path, count: int) -> Path:
    """Each copy ends with other bytes, so that no two shards share their pages."""
    photos = sorted(coco.glob("train2017/*.jpg"))
    shutil.rmtree(root, ignore_errors=True)
    for i in range(count):
        path = root / f"{i % CLASSES}/{i}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photos[i % len(photos)].read_bytes() + str(i).encode())
    time.sleep(2)  # a newer file is read again at each open
    return root


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--count", type=int, default=2048, help="photos")
    arguments.add_argument("--rounds", type=int, default=3, help="epochs after the first")
    arguments.add_argument("--jpeg", action="store_true", help="as if raw did not fit in memory")
    args = arguments.parse_args()
    root = class_folders(args.coco, args.work / "imagefolder/data", args.count)
    cache = args.work / "imagefolder/cache"
    shutil.rmtree(cache, ignore_errors=True)
    os.environ["PACKER_CACHE"] = str(cache)
    transform = runpy.run_path(str(EXAMPLE))["training_transform"](224)

    opened = {}
    for name, kind in {
        "torchvision's open": torchvision.datasets.ImageFolder,
        "first open": packer.ImageFolder,
        "unchanged open": packer.ImageFolder,
    }.items():
        with mock.patch.object(folder_packs, "_RAW_SHARE", 0 if args.jpeg else 1):
            start = time.perf_counter()
            opened[kind] = kind(root, transform)
        print(f"{name:<20} {time.perf_counter() - start:8.3f} s")
    theirs, ours = opened.values()

    cores, loaders = usable_cores(), {}
    for count in sorted({0, max(cores // 2, 1), cores, cores + cores // 2}):
        for name, dataset in {STOCK: theirs, CHANGED: ours}.items():
            loaders[f"{name}: {count} workers"] = DataLoader(
                dataset, BATCH, shuffle=True, num_workers=count
            )
        if count >= cores:
            loaders[f"{LOADER}: {count} threads"] = reader.Loader(ours, BATCH, True, threads=count)
    found = rates({name: epoch_of(loader, 0) for name, loader in loaders.items()}, args.rounds)
    for name, rate in sorted(found.items()):
        print(f"{name:<35} {rate:8,.0f} samples/s")
    best = {
        side: max(rate for name, rate in found.items() if name.startswith(side))
        for side in (STOCK, *TARGETS)
    }
    for side, target in TARGETS.items():
        print(f"{side}: {best[side] / best[STOCK]:.1f} times torchvision (target {target})")


if __name__ == "__main__":
    main()
