"""Start-up times, and reading at a hundred thousand samples and at a million."""

import subprocess
import sys
import time
from statistics import median
from typing import Any

import numpy as np
from bench_common import parser

import packer
from packer.commands.report.report import report
from reader.store.pack import store_of

FIRST_BATCH = """
import sys, time, torch
from bench_common import memory_mb
start = time.perf_counter()
import reader
loader = reader.Loader(reader.Dataset(sys.argv[1]), 256, shuffle=True)
next(iter(loader))
first = time.perf_counter()
reader.Dataset(sys.argv[1])
opened = time.perf_counter()
for batch in loader: pass
print(opened - first, first - start, time.perf_counter() - opened, memory_mb())
"""


class Numbered:
    def __init__(self, count: int, side: int = 8) -> None:
        self.count, self.side = count, side

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = np.full((self.side, self.side, 3), index % 256, np.uint8)
        image[0, 0] = list(index.to_bytes(3))
        return {"image": image, "label": index * 1000 // self.count, "path": f"images/{index}.png"}


def seconds(*arguments: str) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "packer", *arguments], check=True, capture_output=True
        )
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    work = parser(__doc__, coco=False).parse_args().work.resolve()
    for count in (100_000, 1_000_000):
        pack = work / f"numbered-{count}.pack"
        if not (pack / "manifest.json").exists():
            fields = {"image": {"kind": "image", "normalize": "imagenet"}}
            packer.write(Numbered(count), pack, fields=fields, shard_size="500kB", overwrite=True)
        command = [sys.executable, "-c", FIRST_BATCH, str(pack)]
        runs = [subprocess.check_output(command, cwd=sys.path[0]).split() for _ in range(5)]
        opening, first, epoch, memory = np.median(np.array(runs, float), axis=0)
        start = time.perf_counter()
        size = report(store_of(pack), str(work / "report.html"))["bytes"]
        print(f"{count:,} samples: report {time.perf_counter() - start:.1f} s, {size / 1e6:.1f} MB")
        print(
            f"{count:,} samples: open {opening * 1000:.1f} ms, first batch {first:.2f} s, "
            f"an epoch {epoch:.2f} s, Pss_Anon {memory:.0f} MB"
        )
    print(f"packer --help {seconds('--help'):.2f} s, inspect {seconds('inspect', str(pack)):.2f} s")


if __name__ == "__main__":
    main()
