"""The samples of a dataset or a batch, as scenes to draw."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from PIL import Image

from packer.commands.look import guessing
from packer.commands.look.drawing import Scene
from reader.batches.collation import unbatch
from reader.batches.ragged import Ragged
from reader.datasets.base import reads_batches
from reader.datasets.dataset import Derived
from reader.datasets.mixture import Mixture
from reader.datasets.routes import routes
from reader.errors import PackError
from reader.format.manifest import Field
from reader.format.normalization import scaling_of
from reader.loading.loader import Loader

Sample = Mapping[str, Any]
_MOST_OF_A_BATCH = 64


class Shown(NamedTuple):
    number: int
    title: str
    scene: Scene


def check_dataset(data: Any) -> None:
    indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if not indexed or isinstance(data, torch.Tensor | np.ndarray | Ragged):
        advice = 'for pictures alone, pass {"image": pictures}'
        if isinstance(data, Loader | torch.utils.data.DataLoader):
            advice = "pass next(iter(loader))"
        raise TypeError(
            f"preview takes a pack, a dataset, or a batch as a dict, not a {type(data).__name__}; "
            + advice
        )


def of_batch(batch: Sample) -> list[Shown]:
    if not _is_batch(batch):
        return _guessed([0], [batch], {})
    columns = {name: value for name, value in batch.items() if _has_rows(value)}
    counts = {name: len(value) for name, value in columns.items()}
    if len(set(counts.values())) > 1 or not any(counts.values()):
        raise PackError(f"a batch has one or more samples, equally many under each key: {counts}")
    samples = unbatch(columns)[:_MOST_OF_A_BATCH]
    return _guessed(range(len(samples)), samples, {})


def of_dataset(dataset: Any, chosen: list[int]) -> list[Shown]:
    shown = []
    chosen = random.Random(0).sample(chosen, len(chosen))  # sorted, partners would be of one class
    for own, rows, places in routes(dataset, np.array(chosen)):
        indices = [chosen[place] for place in places]
        if reads_batches(own):  # as one batch, so that the steps that mix have partners
            (batch,) = Loader(own, len(rows), sampler=rows.tolist(), threads=0)
            samples = unbatch(batch)
        else:
            samples = [own[row] for row in rows.tolist()]
        mixture = isinstance(own, Mixture)
        classes = own.classes if mixture else own.pack.classes if hasattr(own, "_returned") else {}
        if reads_batches(own) and own.transform is None:
            for index, sample in zip(indices, samples, strict=True):
                part = own._bases[int(sample["dataset"])] if mixture else own
                shown.append(_declared(index, sample, part, classes))
        else:
            shown += _guessed(indices, samples, classes)
    return sorted(shown, key=lambda one: one.number)


def _has_rows(value: Any) -> bool:
    return isinstance(value, Ragged | list | tuple) or getattr(value, "ndim", 0) > 0


def _is_batch(data: Sample) -> bool:
    """A sample has no list of arrays, no fourth axis, and no stack of class masks on its own."""
    arrays = [value for value in data.values() if isinstance(value, torch.Tensor | np.ndarray)]
    lists = [value for value in data.values() if isinstance(value, Ragged | list | tuple)]
    stacks = [array for array in arrays if array.ndim == 3]
    return (
        any(len(value) and getattr(value[0], "ndim", 0) > 1 for value in lists)
        or any(array.ndim == 4 for array in arrays)
        or {str(array.dtype).removeprefix("torch.") for array in stacks} == {"int64"}
    )


def _array(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    if isinstance(value, Image.Image):
        return np.asarray(value.convert("RGB"))
    return np.asarray(value) if isinstance(value, int | float | np.generic) else value


def _declared(index: int, tensors: Sample, dataset: Any, classes: Mapping[int, str]) -> Shown:
    """The dataset knows each field, so its pictures go back to the source's units."""
    base = dataset._base if isinstance(dataset, Derived) else dataset
    sample = {name: _array(value) for name, value in tensors.items()}
    fields = {name: field for name, field in dataset._returned.items() if name in sample}
    for name, field in fields.items():
        if field.kind != "image":
            continue
        sample[name] = sample[name].transpose(1, 2, 0)
        if not (base.normalize and (how := field.normalize)):
            continue
        stored = name if name in base.fields else base._image_names()[0]
        ends = [sample[key] for key in (f"{stored}_min", f"{stored}_max") if key in sample]
        if how.method == "minmax" and len(ends) < 2:
            window = msgspec.structs.replace(how, method="window", window=how.to)
            fields[name] = msgspec.structs.replace(field, normalize=window)
        else:
            sample[name] = scaling_of(field, *ends).undo(sample[name])
    return _shown(index, sample, fields, classes)


def _guessed(
    indices: Sequence[int], given: Sequence[Any], classes: Mapping[int, str]
) -> list[Shown]:
    for sample in given:
        if not isinstance(sample, Mapping):
            raise TypeError(f"preview needs samples that are dicts, not {type(sample).__name__}")
    names = [name for name in given[0] if all(name in sample for sample in given)]
    samples = [{name: _array(sample[name]) for name in names} for sample in given]
    fields = {}
    for name in names:
        values = [sample[name] for sample in samples]
        channels_first = isinstance(given[0][name], torch.Tensor)
        if guess := guessing.field_of(str(name), values, channels_first):
            fields[name], values = guess
            for sample, value in zip(samples, values, strict=True):
                sample[name] = value
    return [_shown(*pair, fields, classes) for pair in zip(indices, samples, strict=True)]


def _shown(
    index: int, sample: dict[str, Any], fields: Mapping[str, Field], classes: Mapping[int, str]
) -> Shown:
    pictures = [name for name, field in fields.items() if field.has_pixels]
    if not pictures:
        keys = [f"{name} {getattr(value, 'shape', '')}".strip() for name, value in sample.items()]
        raise PackError(
            "there is no picture to show: an image is a (C, H, W) tensor or an (H, W, C) array, "
            f"and a sample has {', '.join(keys) or 'no keys'}"
        )
    labels = [name for name, field in fields.items() if field.kind == "label"]
    whole = [name for name in labels if not fields[name].per_instance]
    whole += [name for name in sample if str(name).endswith("_label") and name not in fields]
    words = ", ".join(_class_names(sample[name], classes) for name in whole)
    path = sample.get("path", sample.get("anchor_path", ""))
    drawn = {name: field for name, field in fields.items() if name not in whole}
    grid = min(pictures, key=lambda name: np.prod(sample[name].shape[:2]))
    scene = Scene(_without_padding(sample, drawn), drawn, classes, grid)
    return Shown(index, f"[{words}] {path}" if words else str(path), scene)


def _class_names(label: Any, classes: Mapping[int, str]) -> str:
    """Of a number, several numbers, or a vector of each class's share."""
    label = np.asarray(label)
    if label.dtype.kind == "f" and label.ndim == 1:
        largest = [n for n in np.argsort(-label)[:3].tolist() if label[n] >= 0.005]
        return " + ".join(f"{classes.get(n, n)}: {label[n]:.0%}" for n in largest)
    return ", ".join(str(classes.get(n, n)) for n in label.ravel().tolist())


def _without_padding(sample: dict[str, Any], fields: Mapping[str, Field]) -> dict[str, Any]:
    """Leaves out the instances whose box has no size, as `Ragged.padded` adds them."""
    counts = {name: len(sample[name]) for name, field in fields.items() if field.per_instance}
    if len(set(counts.values())) > 1:
        raise PackError(f"the instance fields of a sample differ in length: {counts}")
    for name in (name for name, field in fields.items() if field.kind == "boxes"):
        sides = sample[name][:, 2:] - sample[name][:, :2]
        if not (sides >= 0).all():
            raise PackError(f"{name!r} must be x1, y1, x2, y2 in pixels to be drawn")
        if not (real := sides.any(axis=1)).all():
            arrays = [key for key in counts if isinstance(sample[key], np.ndarray)]
            sample = sample | {key: sample[key][real] for key in arrays}
    return sample
