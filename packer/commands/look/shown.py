"""One sample of a dataset or a batch with its caption, once it is known what each key holds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from packer.commands.look import planes
from packer.commands.look.captions import title_in
from packer.commands.look.classes import class_names, named_masks
from packer.commands.look.scene import Sample, Scene, clip_of
from reader.errors import PackError
from reader.format.manifest import Field, Manifest
from reader.ragged import Ragged


class Shown(NamedTuple):
    number: int
    title: str
    scene: Scene


def frames_of(clip: Sample, length: int) -> list[Sample]:
    framed = {name for name, value in clip.items() if has_rows(value) and len(value) == length}
    return [{n: v[at] if n in framed else v for n, v in clip.items()} for at in range(length)]


def as_clip(frames: Sequence[Shown]) -> Shown:
    return frames[len(frames) // 2]._replace(scene=clip_of([frame.scene for frame in frames]))


def has_rows(value: object) -> bool:
    return isinstance(value, Ragged | list | tuple) or getattr(value, "ndim", 0) > 0


def drawable(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    if isinstance(value, Image.Image):
        return np.asarray(value.convert("RGB"))
    return np.asarray(value) if isinstance(value, int | float | np.generic) else value


def shown_of(
    index: int, sample: dict[str, Any], fields: Mapping[str, Field], classes: Mapping[int, str],
    manifest: Manifest | None = None, groups: Mapping[str, Hashable] | None = None,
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
    whole += ["label"] * isinstance(sample.get("label"), str)
    words = ", ".join(class_names(sample[name], classes) for name in whole)
    title = title_in(sample)
    drawn = {name: field for name, field in fields.items() if name not in whole}
    # A model's mask may be coarser than the picture whose pixels its boxes count.
    grids = pictures if manifest else [n for n in pictures if fields[n].kind != "mask"] or pictures
    grid = min(grids, key=lambda name: np.prod(sample[name].shape[:2]))
    named, groups = named_masks(manifest) if manifest else [] if labels else pictures, groups or {}
    sample = _without_padding(sample, drawn, groups)
    scene = Scene(sample, drawn, classes, grid, named_masks=named, groups=groups)
    scene = planes.cut(scene, manifest) if fields[grid].is_volume else scene
    return Shown(index, f"[{words}] {title}" if words else title, scene)


def _without_padding(
    sample: dict[str, Any], fields: Mapping[str, Field], groups: Mapping[str, Hashable]
) -> dict[str, Any]:
    """Leaves out the instances whose box has no size, as `Ragged.padded` adds them, or is NaN."""
    listed = [key for key, field in fields.items() if field.per_instance]
    for name in (name for name, field in fields.items() if field.kind == "boxes"):
        boxes = np.where(np.isfinite(sample[name]).all(axis=1)[:, None], sample[name], 0)
        sides = boxes[:, 2:] - boxes[:, :2]
        if (sides < 0).any():
            raise PackError(f"{name!r} must be x1, y1, x2, y2 in pixels to be drawn")
        if not (real := sides.any(axis=1)).all():
            in_group = [key for key in listed if groups.get(key) == groups.get(name)]
            sample = sample | {
                k: sample[k][real] for k in in_group if isinstance(sample[k], np.ndarray)
            }
    return sample
