"""Reading with the page cache evicted: rate, bytes read and class mixing. Linux only."""

import gc
import mmap
import os
import resource
import time
from itertools import islice
from pathlib import Path
from statistics import mean, median

import numpy as np
from bench_common import memory_mb, parser
from bench_latency import Numbered
from msgspec.structs import replace

import packer
import reader
from packer.commands.bench import evict
from packer.output.folder import Output
from reader.format.manifest import BLANK_ID
from reader.store.pack import store_of

COUNT, BATCH = 20_000, 64
IMAGE = {"image": {"kind": "image"}}


def sequential(pack: Path) -> float:
    """MB/s of large reads straight through the files, past the page cache."""
    block, total, start = mmap.mmap(-1, 16 << 20), 0, time.perf_counter()
    for path in pack.glob("shards/*.npy"):
        with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
            while (count := file.readinto(block)) == len(block):
                total += count
            total += count
    return total / 1e6 / (time.perf_counter() - start)


def cold(pack: Path, shuffle: object, steps: int | None) -> tuple[float, float, float]:
    """MB/s, bytes read over bytes needed, and classes in a batch."""
    gc.collect()
    evict(store_of(pack))
    dataset = reader.Dataset(pack, normalize=False)
    loader = reader.Loader(dataset, BATCH, shuffle, channels_last=True)
    blocks, start = resource.getrusage(resource.RUSAGE_SELF).ru_inblock, time.perf_counter()
    seen = [(b["image"].nbytes, len(b["label"].unique())) for b in islice(loader, steps)]
    needed, seconds = sum(size for size, _ in seen), time.perf_counter() - start
    read = (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks) * 512
    return needed / 1e6 / seconds, read / needed, mean(classes for _, classes in seen)


def many_shards(pack: Path) -> None:
    """To save time, the manifest lists 50 shards a hundred times. Each is mapped anew."""
    samples = [{"image": np.full((2, 2), i, np.int32), "label": i} for i in range(100_000)]
    packer.write(samples, pack, fields=IMAGE, shard_size=2000 * 24, overwrite=True)
    manifest = store_of(pack).manifest
    with (output := Output(pack)).claimed():
        output.publish(
            replace(manifest, pack_id=BLANK_ID, samples=10**7, shards=manifest.shards * 100)
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    loader = reader.Loader(reader.Dataset(pack), 1000, shuffle=True)
    start = time.perf_counter()
    memory = [f"{memory_mb():.0f}" for step, _ in enumerate(loader) if step % 2000 == 1999]
    print(
        f"{len(loader.dataset):,} samples in {100 * len(manifest.shards):,} shards under "
        f"ulimit -n 256: {time.perf_counter() - start:.0f} s, Pss_Anon {', '.join(memory)} MB"
    )


def main() -> None:
    options = parser(__doc__, coco=False)
    options.add_argument("--many", action="store_true", help="ten million tiny samples instead")
    arguments = options.parse_args()
    if arguments.many:
        return many_shards(arguments.work / "many.pack")
    pack = arguments.work / "cold.pack"
    if not (pack / "manifest.json").exists():
        packer.write(Numbered(COUNT, side=224), pack, fields=IMAGE, overwrite=True)
    cold(pack, "block", 2)  # compiles the kernels
    # A full shuffle is stopped early: over a whole epoch, no byte read too soon would be wasted.
    runs = [
        (sequential(pack), cold(pack, "block", None), cold(pack, True, COUNT // BATCH // 4))
        for _ in range(3)
    ]
    disk = median(run[0] for run in runs)
    print(f"sequential: {disk:.0f} MB/s")
    for number, name in [(1, "block"), (2, "full")]:
        rate, read, classes = (median(run[number][k] for run in runs) for k in range(3))
        print(
            f"{name}: {rate:.0f} MB/s ({rate / disk:.0%}), {read:.2f}x the bytes, "
            f"{classes:.1f} classes"
        )


if __name__ == "__main__":
    main()
