"""The report's histograms."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from packer.commands.look import inspection
from packer.commands.look.drawing import Tile
from packer.commands.look.samples import is_known
from packer.commands.report.words import safe
from packer.text import counted
from reader.store.store import Store

_BINS = 40


def charts(
    store: Store, surveyed: Sequence[int], values: Mapping[str, list[np.ndarray]],
    series: np.ndarray | None,
) -> Iterator[str]:  # fmt: skip
    """`values` are those that `some_values` gave for the samples of the gallery."""
    for what, parts in values.items():
        yield _histogram(f"{what}, at random pixels of the gallery", np.concatenate(parts))
    if store.manifest.grid and surveyed:
        yield from _size_charts(store, surveyed)
    if series is not None:
        yield _histogram("Samples in a series", np.bincount(series[series >= 0]))
    shards = store.manifest.pool or store.manifest.shards
    megabytes = [sum(file.bytes for file in shard.files) / 1e6 for shard in shards]
    yield _histogram(f"Sizes of {counted(len(shards), 'shard')}, in MB", np.array(megabytes))


def some_values(store: Store, tile: Tile) -> Iterator[tuple[str, np.ndarray]]:
    for name, field in store.fields.items():
        for sample in tile.samples if field.has_channels else ():
            pixels = sample[name]
            if field.kind != "image":
                pixels = pixels[is_known(pixels, field)]
            vectors = field.traits.follows == "vectors"
            flat = np.hypot(*pixels.T.astype(float)) if vectors else pixels.reshape(-1)
            chosen = np.random.default_rng(tile.index).integers(0, flat.size or 1, 2000)
            what = "Lengths" if vectors else "Values"
            yield f"{what} of {name}", flat[chosen] if flat.size else flat


def _size_charts(store: Store, surveyed: Sequence[int]) -> list[str]:
    grid, boxes = str(store.manifest.grid), store.first_of("boxes")
    of = f", in {len(surveyed):,} of {len(store):,} samples" * (len(surveyed) < len(store))
    volumes = store.fields[grid].is_volume  # whose original axes may be in another order
    known = "original_size" in store.fields and not volumes
    sizes = np.array(
        [store.value("original_size", i) if known else store.size(grid, i) for i in surveyed]
    )
    state = "Original" if known else "Stored"
    sides = ["depths"] * volumes + ["heights", "widths"]
    charts = [_histogram(f"{state} {side}{of}", sizes[:, k]) for k, side in enumerate(sides)]
    if volumes:
        spacings = np.array([inspection.grid_of(store, i).spacing for i in surveyed]).round(4)
        charts += [
            _histogram(f"Spacings along {axis}, in mm{of}", spacings[:, k])
            for k, axis in enumerate("DHW")
        ]
    if boxes:
        found = [store.value(boxes, i) for i in surveyed]
        roots = np.sqrt(np.concatenate([(b[:, 2:] - b[:, :2]).prod(axis=1) for b in found]))
        charts.append(_histogram(f"Instances in an image{of}", np.array([len(b) for b in found])))
        charts.append(_histogram(f"Box sizes, as the root of the area{of}", roots))
    return charts


def _histogram(title: str, values: np.ndarray) -> str:
    with np.errstate(invalid="ignore"):
        whole, values = values.dtype.kind in "iu", values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        return ""
    low, high = values.min(), values.max()
    step = (np.ceil((high - low + 1) / _BINS) if whole else (high - low) / _BINS) or 1
    counts = np.bincount(((values - low) // step).clip(0, _BINS - 1).astype(int))
    bars = "".join(
        f'<i style="height:{count / counts.max():.1%}" '
        f'title="from {low + k * step:.4g}: {count:,}"></i>'
        for k, count in enumerate(counts)
    )
    ends = f"<span>{low:.5g}</span><span>{high:.5g}</span>"
    return f'<div class="chart"><h3>{safe(title)}</h3><div>{bars}</div><p>{ends}</p></div>'
