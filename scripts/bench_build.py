"""The whole `packer build` of COCO at 640x800, against only decoding, resizing and writing."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from bench_common import coco_recipe, distinct_coco, parser

from reader.machine import usable_cores

COUNT, SIZE = 5000, (640, 800)


def floor(images: Path, out: Path, flush: bool) -> None:
    """No annotations, checks, checksums or start-up. A build also waits for the disk."""
    paths, cores = sorted(images.iterdir()), usable_cores()

    def work(part: int) -> None:
        resized = np.empty((*SIZE, 3), np.uint8)
        with open(out / str(part), "wb") as file:
            for path in paths[part::cores]:
                pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
                file.write(cv2.resize(pixels, SIZE[::-1], resized).data)
            if flush:
                os.fsync(file.fileno())

    out.mkdir()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))


def main() -> None:
    arguments = parser(__doc__).parse_args()
    cv2.setNumThreads(0)
    annotations, images = distinct_coco(arguments.coco, COUNT, arguments.work / "build")
    recipe = coco_recipe(annotations, images, resize=SIZE, normalize="imagenet")
    path, out = annotations.with_suffix(".yaml"), Path(recipe["output"])
    path.write_text(json.dumps(recipe))
    command = [sys.executable, "-m", "packer", "build", str(path)]
    runs = {
        "floor": partial(floor, images, out, flush=False),
        "floor, flushed": partial(floor, images, out, flush=True),
        "packer": partial(subprocess.run, command, check=True, capture_output=True),
    }
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(3):
        for name, run in runs.items():
            os.sync()
            start = time.perf_counter()
            run()
            rates[name].append(COUNT / (time.perf_counter() - start))
            shutil.rmtree(out)
    for name, values in rates.items():
        share = median(rates["packer"]) / median(values)
        print(f"{name:15} {median(values):4.0f} images/s; packer reaches {share:.0%}")


if __name__ == "__main__":
    main()
