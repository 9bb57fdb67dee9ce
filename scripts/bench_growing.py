"""Times a rebuild after 5% more photos across the classes, and `packer.add_columns`."""

import shutil
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from bench_common import parser

import packer

CLASSES = 10


def timed(title: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    start, cpu = time.perf_counter(), time.process_time()
    result = work()
    seconds = f"{time.perf_counter() - start:6.2f} s, {time.process_time() - cpu:6.2f} s of CPU"
    decoded = f", {result['images_decoded']:,} decoded" if "images_decoded" in result else ""
    print(f"{title:<42}{seconds}{decoded}")
    return result


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--count", type=int, default=1000, help="photos at first")
    arguments = options.parse_args()
    work, count = arguments.work / "growing", arguments.count
    shutil.rmtree(work, ignore_errors=True)
    photos = sorted((arguments.coco / "train2017").glob("*.jpg"))

    def add(numbers: range) -> None:
        """Each file has bytes of its own, and a name that falls anywhere in its class."""
        for n in numbers:
            path = work / f"photos/{n % CLASSES}/{n * 7919 % 100_003:06}-{n}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(photos[n % len(photos)].read_bytes() + str(n).encode())
        time.sleep(2)  # a build does not remember the hashes of files that are newer than this

    def build(name: str) -> dict[str, Any]:
        recipe = {"source": {"type": "folder", "root": work / "photos"}, "resize": [224, 224]}
        return packer.build(recipe, work / name, workers=0)

    add(range(count))
    timed(f"First build of {count:,} photos, one core", lambda: build("grown"))
    add(range(count, total := count + count // 20))
    grown = timed("Rebuild with 5% more", lambda: build("grown"))
    fresh = timed("The same from nothing", lambda: build("fresh"))
    if grown["pack_id"] != fresh["pack_id"]:
        raise SystemExit("the two packs differ")
    print(f"packer clean would free {grown['cleanable_bytes'] / 1e6:.0f} MB")

    rng, add_columns = np.random.default_rng(0), packer.add_columns
    columns = {"score": rng.random(total), "embedding": rng.random((total, 768), np.float32)}
    title = f"Scores and embeddings for a {grown['bytes'] / 1e6:.0f} MB pack"
    timed(title, lambda: add_columns(work / "grown", columns, work / "scored"))
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
