"""`packer preview` and `packer.preview`: a contact sheet."""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from packer.commands.look.classes import class_names, holding, labels_meant
from packer.commands.look.drawing import Tile, draw_tile, tile_of
from packer.commands.look.inspection import checked_sample
from packer.commands.look.sheet import sheet_file, sheet_of
from packer.commands.look.tones import Window
from packer.errors import RecipeError
from packer.pipeline.series import shuffled, video_numbers
from packer.text import counted
from reader.errors import PackError
from reader.store.pack import Pack, store_of
from reader.store.store import Store

_COUNT, _SIDE = 12, 320


def preview(
    data: Any, output: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Image.Image:
    """A contact sheet of `data`: a pack or its path, a dataset, a batch or a sample.

    `output` also saves it, as .png or .jpg. It replaces an earlier preview, and any other file only
    with `overwrite`.
    A pack or a dataset shows 12 random samples, the same at every call, and a batch its first 64.
    A batch does not say what its keys are or how it was normalized, so its values decide.
    Its boxes, labels and masks may be a model's predictions, and `scores` may stand beside them.
    """
    file = None if output is None else sheet_file(output, "preview", overwrite)
    if isinstance(data, Pack | str | os.PathLike):
        store = store_of(data)
        chosen = _some(len(store), series=(series := video_numbers(store)))
        return sheet_of(_stored_tiles(store, chosen), file, heading=_heading(series, chosen))
    from packer.commands.look import scenes  # it imports torch

    if isinstance(data, Mapping):
        shown = scenes.of_batch(data)
    else:
        scenes.check_dataset(data)
        shown = scenes.of_dataset(data, _some(len(data)))
    return sheet_of((draw_tile(one.scene, one.number, one.title, _SIDE) for one in shown), file)


def write_sheet(
    store: Store, output: str, samples: Sequence[int] = (), count: int = _COUNT, seed: int = 0,
    size: int = _SIDE, window: Window | None = None, classes: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, object]:  # fmt: skip
    file = sheet_file(output, "preview", overwrite)
    if window and window[0] >= window[1]:
        raise RecipeError("--window is LOW HIGH, not level and width")
    if samples and classes:
        raise RecipeError("--sample and --class both choose samples; give one of them")
    wanted = labels_meant(store, classes) if classes else frozenset()
    series = video_numbers(store)
    if wanted:
        order = shuffled(len(store), seed, series)
        if not (chosen := sorted(holding(store, wanted, order, count))):
            raise PackError(f"no sample of {store.path} holds {' or '.join(map(repr, classes))}")
    else:
        chosen = [checked_sample(store, i) for i in samples]
        chosen = chosen or _some(len(store), count, seed, series)
    tiles = _stored_tiles(store, chosen, size, window, wanted)
    sheet_of(tiles, file, heading=_heading(series, chosen))
    return {"output": output, "samples": chosen}


def _some(
    total: int, count: int = _COUNT, seed: int = 0, series: np.ndarray | None = None
) -> list[int]:
    if not total:
        raise PackError("there are no samples to show")
    if series is not None:
        return sorted(shuffled(total, seed, series)[:count].tolist())
    return sorted(random.Random(seed).sample(range(total), min(count, total)))


def _heading(series: np.ndarray | None, chosen: list[int]) -> str:
    if series is None:
        return ""
    shown = len({*series[chosen].tolist()} - {-1})
    samples = f"{len(chosen):,} of {counted(len(series), 'sample')}"
    return f"{samples}, from {shown:,} of {counted(series.max() + 1, 'video')}"


def _stored_tiles(
    store: Store, chosen: list[int], side: int = _SIDE, window: Window | None = None,
    wanted: frozenset[int] = frozenset(),
) -> Iterator[Tile]:  # fmt: skip
    label = store.first_of("label")
    for index in chosen:
        tile = tile_of(store, index, side, window, wanted)
        if label and tile.labels and "boxes" not in tile.layers:
            names = class_names(store.value(label, index), store.manifest.classes)
            tile.name = f"[{names}] {tile.name}"
        yield tile
