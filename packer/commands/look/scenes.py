"""The samples of a dataset or a batch, as scenes to draw."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import torch

from packer.commands.look import guessing, predictions
from packer.commands.look.scene import Sample
from packer.commands.look.shown import Shown, as_clip, drawable, frames_of, has_rows, shown_of
from reader.batches.collation import unbatch
from reader.batches.host import HostBackend
from reader.datasets.base import BatchReader
from reader.datasets.dataset import Derived
from reader.datasets.mixture import Mixture
from reader.datasets.routes import routes
from reader.errors import PackError
from reader.format.manifest import Field
from reader.format.normalization import Scaling, scaling_of
from reader.loading.loader import Loader
from reader.ragged import Ragged
from reader.store.pack import store_of

_MOST_OF_A_BATCH = 64


def check_dataset(data: object) -> None:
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
        return _guessed([(0, batch)], {})
    columns = {name: value for name, value in batch.items() if has_rows(value)}
    counts = {name: len(value) for name, value in columns.items()}
    if len(set(counts.values())) > 1 or not any(counts.values()):
        raise PackError(f"a batch has one or more samples, equally many under each key: {counts}")
    samples = unbatch(columns)[:_MOST_OF_A_BATCH]
    return _guessed(enumerate(samples), {})


def of_dataset(dataset: Any, chosen: list[int]) -> list[Shown]:
    shown = []
    chosen = random.Random(0).sample(chosen, len(chosen))  # sorted, partners would be of one class
    for base, rows, places in routes(dataset, np.array(chosen)):
        indices = [chosen[place] for place in places]
        samples = zip(indices, _read(base, rows.tolist()), strict=True)
        mixture = base if isinstance(base, Mixture) else None
        classes = mixture.classes if mixture else base.pack.classes if base._returned else {}
        if not base._by_sample:
            for index, sample in samples:
                part = mixture._bases[int(np.ravel(sample["dataset"])[0])] if mixture else base
                frames = frames_of(sample, part._clip) if part._clip else [sample]
                each = [_declared(index, frame, part, classes) for frame in frames]
                shown.append(as_clip(each) if part._clip else each[0])
        else:
            shown += _guessed(samples, classes)
    return sorted(shown, key=lambda one: one.number)


def _read(dataset: BatchReader, rows: list[int]) -> Iterator[Sample]:
    """Pictures as one batch, so that the steps that mix have partners; volumes one by one."""
    if dataset._overridden:
        return dataset._samples(dataset._request(np.array(rows)), HostBackend())
    volumes = any(field.is_volume for field in dataset._returned.values())
    batches = Loader(dataset, 1 if volumes else len(rows), sampler=rows, threads=0)
    return (sample for batch in batches for sample in unbatch(batch))


def _is_batch(data: Sample) -> bool:
    """A sample has no list of arrays, no fourth axis, and no stack of class masks on its own.

    One of volumes has a single affine, or else a mask with the last three sides of its image.
    """
    if getattr(data.get("affine"), "ndim", 0) in (2, 3) and data["affine"].shape[-2:] == (4, 4):
        return bool(data["affine"].ndim == 3)
    if getattr(data.get("image"), "ndim", 0) == 3:
        data = predictions.without_mask_channel(data)
    arrays = [value for value in data.values() if isinstance(value, torch.Tensor | np.ndarray)]
    lists = [value for value in data.values() if isinstance(value, Ragged | list | tuple)]
    stacks = [array for array in arrays if array.ndim == 3]
    if any(a.shape[1:] == b.shape and len(a) != len(b) for a in arrays for b in stacks):
        return False
    return (
        any(len(value) and getattr(value[0], "ndim", 0) > 1 for value in lists)
        or any(array.ndim >= 4 for array in arrays)
        or {str(array.dtype).removeprefix("torch.") for array in stacks} == {"int64"}
    )


def _declared(index: int, tensors: Sample, dataset: Any, classes: Mapping[int, str]) -> Shown:
    """The dataset knows each field, so its pictures go back to the source's units."""
    base = dataset._base if isinstance(dataset, Derived) else dataset
    sample = {name: drawable(value) for name, value in tensors.items()}
    fields = {name: field for name, field in dataset._returned.items() if name in sample}
    scalings = {}
    for name, field in fields.items():
        if not field.has_channels:
            continue
        sample[name] = np.moveaxis(sample[name], 0, -1)
        if not (base._normalizes and (how := field.normalize)):
            continue
        keys = field.scaled_by(name if name in base.fields else base._image_names()[0])
        if keys.keys() <= sample.keys():
            scalings[name] = scaling_of(field, *(sample[key] for key in keys))
        elif how.method == "minmax":
            window = msgspec.structs.replace(how, method="window", window=how.to)
            fields[name] = msgspec.structs.replace(field, normalize=window)
        else:
            fields[name] = msgspec.structs.replace(field, normalize=None, display="plain")
    shown = shown_of(index, sample, fields, classes, store_of(base.pack).manifest)
    for view in shown.scene.views or [shown.scene]:
        for name, scaling in scalings.items():
            view.sample[name] = _undone(view.sample[name], scaling, fields[name])
    return shown


def _undone(pixels: np.ndarray, scaling: Scaling, field: Field) -> np.ndarray:
    values = scaling.undo(pixels)
    if field.traits.zero_is_unknown:  # rounding would leave a hole beside 0
        values[np.isclose(pixels, scaling.apply(np.zeros(1, np.float32)), 1e-6, 1e-7)] = 0
    return np.asarray(values)


def _guessed(given: Iterable[tuple[int, object]], classes: Mapping[int, str]) -> list[Shown]:
    """Pictures are judged together. A volume is let go as soon as its planes are cut."""
    shown, pictures, lengths = [], [], []
    for index, sample in given:
        if not isinstance(sample, Mapping):
            raise TypeError(f"preview needs samples that are dicts, not {type(sample).__name__}")
        sample = predictions.without_mask_channel(sample)
        if guessing.holds_volumes(sample):
            shown.append(_guessed_volumes(index, sample, classes))
            continue
        lengths.append(length := guessing.clip_length(sample))
        pictures += [(index, one) for one in (frames_of(sample, length) if length else [sample])]
    each = iter(_guessed_pictures(pictures, classes) if pictures else ())
    return shown + [as_clip([*islice(each, n)]) if n else next(each) for n in lengths]


def _guessed_volumes(index: int, given: Sample, classes: Mapping[int, str]) -> Shown:
    sample, fields = {name: drawable(value) for name, value in given.items()}, {}
    for name, value in given.items():
        if guess := guessing.volume_of(str(name), sample[name], isinstance(value, torch.Tensor)):
            fields[name], sample[name] = guess
    if len(sides := {sample[name].shape[:3] for name in fields}) > 1:
        raise PackError(f"the volumes of a sample differ in size: {sorted(sides)}")
    if "label" in sample and "label" not in fields:
        fields["label"] = Field("label", "int64")
    return shown_of(index, sample, fields, classes)


def _guessed_pictures(
    numbered: Sequence[tuple[int, Sample]], classes: Mapping[int, str]
) -> list[Shown]:
    indices, given = zip(*numbered, strict=True)
    names = [name for name in given[0] if all(name in sample for sample in given)]
    samples = [{name: drawable(sample[name]) for name in names} for sample in given]
    fields = {}
    instances = any("box" in str(name) or name in ("labels", "scores") for name in names)
    for name in names:
        values = [sample[name] for sample in samples]
        channels_first = isinstance(given[0][name], torch.Tensor)
        values = predictions.as_annotations(str(name), values, instances, channels_first)
        if guess := guessing.field_of(str(name), values, channels_first):
            fields[name], values = guess
            for sample, value in zip(samples, values, strict=True):
                sample[name] = value
    # Predictions may stand beside the truth. In a single sample their counts may agree by chance.
    listed = [name for name, field in fields.items() if field.per_instance]
    groups = {name: tuple(len(sample[name]) for sample in samples) for name in listed}
    pairs = zip(indices, samples, strict=True)
    return [shown_of(*pair, fields, classes, groups=groups) for pair in pairs]
