"""One sample of a dataset or a batch with its caption, once it is known what each key holds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from packer.commands.look import planes
from packer.commands.look.scene import Scene, clip_of
from reader.batches.ragged import Ragged
from reader.errors import PackError
from reader.format.manifest import Field, Manifest

Sample = Mapping[str, Any]


class Shown(NamedTuple):
    number: int
    title: str
    scene: Scene


def frames_of(clip: Sample, length: int) -> list[Sample]:
    framed = {name for name, value in clip.items() if has_rows(value) and len(value) == length}
    return [{n: v[at] if n in framed else v for n, v in clip.items()} for at in range(length)]


def as_clip(frames: Sequence[Shown]) -> Shown:
    return frames[len(frames) // 2]._replace(scene=clip_of([frame.scene for frame in frames]))


def has_rows(value: Any) -> bool:
    return isinstance(value, Ragged | list | tuple) or getattr(value, "ndim", 0) > 0


def as_array(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    if isinstance(value, Image.Image):
        return np.asarray(value.convert("RGB"))
    return np.asarray(value) if isinstance(value, int | float | np.generic) else value


def shown_of(
    index: int, sample: dict[str, Any], fields: Mapping[str, Field], classes: Mapping[int, str],
    manifest: Manifest | None = None,
) -> Shown:  # fmt: skip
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
    path = sample.get("path", sample.get("anchor_path", sample.get("key", "")))
    drawn = {name: field for name, field in fields.items() if name not in whole}
    grid = min(pictures, key=lambda name: np.prod(sample[name].shape[:2]))
    scene = Scene(_without_padding(sample, drawn), drawn, classes, grid)
    scene = planes.cut(scene, manifest) if fields[grid].is_volume else scene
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
