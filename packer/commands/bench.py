"""`packer bench`: how fast this machine reads a pack, and what the memory that it shows is."""

import gc
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

import reader
from packer.errors import RecipeError
from packer.finding_codes import CODES
from packer.pipeline.writing import write
from reader.format.codecs import CODECS
from reader.store.pack import store_of
from reader.store.store import Store

_STORAGES = "raw", "compact", "jpeg"
_TRIED_SAMPLES, _TRIED_PIXELS = 512, 30_000_000
_ANY_STOP = [code for code, meaning in CODES.items() if meaning.level == "stop"]  # only timed
_PATCH = 64  # voxels a side; a batch of whole scans would not fit in memory


def bench(
    path: str, batch_size: int, threads: int | None, seconds: float, crop: str | None = None
) -> dict[str, Any]:
    """The cold pass reads samples for the first time; the warm passes read the same ones again."""
    size = _crop_size(store_of(path), crop)
    augment = [reader.RandomCrop(size, pad_if_needed=True)] if size else None

    def loader() -> Any:
        dataset = reader.Dataset(path, augment=augment)
        return reader.Loader(dataset, batch_size, shuffle=True, threads=threads)

    _timed(loader(), 0, 1)  # compiles the kernels
    gc.collect()  # mapped pages cannot be evicted
    evicted = evict(store_of(path))
    batches = loader()
    samples, steps, elapsed = _timed(batches, seconds, len(batches))
    warm, start, cpu = 0, time.perf_counter(), time.process_time()
    while not warm or time.perf_counter() - start < seconds:
        batches.set_epoch(0)
        warm += _timed(batches, seconds, steps)[0]
    return {
        "batch_size": batch_size,
        "crop": size,
        "threads": batches.threads,
        "cold_samples_per_second": samples / elapsed if evicted else None,
        "warm_samples_per_second": warm / (time.perf_counter() - start),
        "cpu_seconds_per_sample": (time.process_time() - cpu) / warm,
        **_memory(batches.dataset.pack.path),
        "storages": _storages(path, augment, batch_size, seconds / len(_STORAGES)),
    }


def _storages(path: str, augment: Any, batch_size: int, seconds: float) -> dict[str, Any] | None:
    """Writes some of the first 8-bit image field in each storage, and reads it on one thread."""
    store, codec = store_of(path), CODECS["compact"]
    fields = (
        name
        for name, field in store.fields.items()
        if field.kind == "image"
        and not (field.is_volume or codec.needs(field.dtype, field.channels))
    )
    if not (name := next(fields, None)):
        return None
    pixels = store.picture_column(name, "extent")[:, 2:].prod(axis=1)
    count = min(max(int(_TRIED_PIXELS / pixels.mean()), 1), len(store), _TRIED_SAMPLES)
    rows, dataset = (
        np.arange(count) * len(store) // count,
        reader.Dataset(path, [name], None, None, False),
    )
    samples = [{name: dataset[row][name].permute(1, 2, 0).numpy()} for row in rows]
    keys = {"kind": "image", "normalize": "unit" if store.fields[name].normalize else None}
    each = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for storage in _STORAGES:
            pack = Path(folder, storage)
            write(samples, pack, fields={name: keys | {"storage": storage}}, accept=_ANY_STOP)
            size = store_of(pack).picture_column(name, "extent")[:, 1].sum()
            loader = reader.Loader(reader.Dataset(pack, [name], augment), batch_size, threads=0)
            _timed(loader, seconds, len(loader))
            read, start = 0, time.process_time()
            while not read or time.process_time() - start < seconds:
                read += _timed(loader, seconds, len(loader))[0]
            each[storage] = {
                "bytes": int(size / pixels[rows].sum() * pixels.sum()),
                "cpu_seconds_per_sample": (time.process_time() - start) / read,
            }
    return {"field": name, "samples": count, "each": each}


def _crop_size(store: Store, crop: str | None) -> list[int] | None:
    grid = store.manifest.grid
    volumes = grid and store.fields[grid].is_volume
    if crop is None:
        return [min(side, _PATCH) for side in store.size(str(grid), 0)] if volumes else None
    example = "64x64x64" if volumes else "128x128"
    if not re.fullmatch("x".join(["[1-9][0-9]*"] * (3 if volumes else 2)), crop):
        raise RecipeError(f"for this pack, --crop is a size such as {example}, not {crop!r}")
    return [int(side) for side in crop.split("x")]


def _timed(loader: Any, seconds: float, most: int) -> tuple[int, int, float]:
    samples, steps, start = 0, 0, time.perf_counter()
    for batch in loader:
        samples, steps = samples + len(next(iter(batch.values()))), steps + 1
        if steps == most or time.perf_counter() - start > seconds:
            break
    return samples, steps, time.perf_counter() - start


def evict(store: Store) -> bool:
    """Drop the pack from the page cache, where the system lets a user do so."""
    if not hasattr(os, "posix_fadvise") or not os.path.isdir(store.path):
        return False
    for file in store.manifest.files:
        with open(Path(store.path, file.name), "rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return True


def _memory(folder: str) -> dict[str, int | None]:
    process = psutil.Process()
    private = shared = None
    with suppress(AttributeError, psutil.Error):  # only Linux tells them apart
        maps = process.memory_maps()
        private = sum(entry.anonymous for entry in maps)
        shared = sum(entry.rss for entry in maps if entry.path.startswith(folder))
    return {
        "rss_bytes": process.memory_info().rss,
        "private_bytes": private,
        "shared_bytes": shared,
    }
