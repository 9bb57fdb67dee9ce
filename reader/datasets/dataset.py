"""`Dataset`: a pack's samples as tensors that belong to the caller."""

import copy
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

from reader.augment.containers import views_of
from reader.augment.step import Augment, Outline, outline_after, step_list
from reader.batches.collation import Batch
from reader.batches.fields import FieldReader, Reading
from reader.batches.memory import Memory
from reader.batches.rows import Rows
from reader.caching import cached
from reader.conversion import converted
from reader.datasets.base import BatchReader, Origin, Request, Transform
from reader.datasets.renormalizing import (
    NormalizeArgument,
    as_gray,
    chosen_normalizations,
    renormalized,
)
from reader.datasets.routes import base_of
from reader.datasets.transforms import check_transform
from reader.datasets.units import denormalize
from reader.errors import PackError
from reader.format.manifest import VOLUME_GEOMETRY, Field, Manifest
from reader.store.pack import Pack, store_of
from reader.store.store import Store
from reader.store.summary import field_lines

Step = Augment | Callable[..., Any]  # ours, or a step or a pipeline of another library
Steps = Sequence[Step] | Step | None
_WASTEFUL, _LARGE = 8, 512 * 512  # times the pixels that a crop needs; pixels


class Dataset(BatchReader):
    """The samples of `pack`, a path, a URL or a `Pack`, as a map-style dataset of dicts.

    An image is a (C, H, W) tensor, float32 if normalized. A volume is (C, D, H, W), a flow (2, H,
    W), and a depth map or a disparity (1, H, W). A mask has no axis C. Every value is a copy:
    editing it changes no later read.

    `fields` names the keys to read. `augment` lists steps, such as `RandomCrop(224)`, which move
    all fields alike. It also takes a pipeline of torchvision, timm or albumentations, whose
    `ToTensor` and `Normalize` then decide the scale. `transform` is called on each finished sample.
    `normalize` is True for the pack's normalization, False for the units and dtype of the source,
    or a fixed form of the recipe's key, such as "imagenet" or {"mean": 0.5, "std": 0.5}. `verify`,
    `cache`, `cache_size` and `storage_options` are as for `Pack`.
    """

    def __init__(
        self,
        pack: str | os.PathLike[str] | Pack,
        fields: Iterable[str] | None = None,
        augment: Steps = None,
        transform: Transform | None = None,
        normalize: NormalizeArgument = True,
        *,
        verify: bool | None = None,
        cache: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(pack, Pack):
            pack = Pack(
                pack,
                verify=verify,
                cache=cache,
                cache_size=cache_size,
                storage_options=storage_options,
            )
        elif verify or cache or cache_size or storage_options:
            raise ValueError("give verify, cache, cache_size and storage_options to the Pack")
        self.pack = pack
        names = self.pack.fields if fields is None else fields
        if not isinstance(names, Iterable):
            raise TypeError(f"fields is a list of names, not {names!r}; steps go in augment=")
        self._names = [names] if isinstance(names, str) else list(names)
        if any(isinstance(name, Augment) for name in self._names):
            raise TypeError("the second argument is fields; pass steps as augment=[...]")
        if not self._names:
            raise ValueError("fields is empty; name at least one, or pass None for all")
        self.transform, self.normalize = transform, normalize
        self._take_steps(augment, "augment")
        self._check_steps()

    def _take_steps(self, steps: Steps, owner: str) -> None:
        stored = {name: store_of(self.pack).field(name) for name in self._names}
        self.augment, self._scale, self._foreign = converted(step_list(steps, owner), stored)
        self._normalizations = chosen_normalizations(stored, self.normalize, self._scale)
        check_transform(self.transform, self.fields, self._normalizes)

    @cached
    def fields(self) -> dict[str, Field]:
        """The pack's fields that are read, each with the normalization that it gets here."""
        return {name: self._manifest.fields[name] for name in self._names}

    @cached
    def _manifest(self) -> Manifest:
        return renormalized(store_of(self.pack).manifest, self._normalizations)

    def augmented(self, steps: Steps) -> Self:
        """The same samples, with these steps in place of its own."""
        other = copy.copy(self)
        other._take_steps(steps, "augmented")
        other._check_steps()
        return other

    @property
    def classes(self) -> dict[int, str]:
        """{label: name}."""
        return self.pack.classes

    def __repr__(self) -> str:
        title = f"Dataset({self.pack.path!r}, normalize={self.normalize!r}): {len(self):,} samples"
        steps = [
            f"{key}: {value!r}" for key in ("augment", "transform") if (value := vars(self)[key])
        ]
        return "\n".join([f"{title}, stored as", *field_lines(self.fields), *steps])

    def __len__(self) -> int:
        return len(self.pack)

    def column(self, name: str) -> Any:
        """One small field for all samples, as `Pack.column` gives it."""
        return self.pack.column(name)

    def denormalize(
        self, x: torch.Tensor, field: str = "image", sample: Mapping[str, Any] | None = None
    ) -> torch.Tensor:
        """Normalized (C, H, W) or (B, C, H, W) values in source units, as float32.

        `minmax` needs the `sample` or batch, for its range. What `window` clipped stays clipped.
        """
        name = self._image_names()[0] if field in self._views else field
        stored = store_of(self.pack).field(name)
        return denormalize(x, name, self._returned.get(field, stored), sample)

    def _check_steps(self) -> None:
        outline = self._outlines()[0]
        if outline.window:
            warn_of_small_windows(store_of(self.pack), self.fields, outline.window)
        if outline.moved:
            _check_plain_arrays(store_of(self.pack), self.fields)

    @cached
    def _known_outlines(self) -> dict[tuple[Augment, ...], list[Outline]]:
        return {}

    @cached
    def _known_readings(self) -> dict[tuple[object, ...], list[Reading]]:
        return {}

    def _outlines(self) -> list[Outline]:
        """What the steps make of the samples: one outline, or one for each view."""
        steps, known = tuple(self.augment), self._known_outlines
        if steps not in known:
            manifest = self._manifest
            if steps and manifest.grid is None:
                raise PackError(f"{self.pack.path} has no image or mask field to augment")
            known[steps] = outlines_of(manifest, self.fields, steps)
        return known[steps]

    def _image_names(self) -> list[str]:
        return [name for name, field in self.fields.items() if field.kind == "image"]

    def _stored(self) -> Sequence[str]:
        return self._names

    @property
    def _returned(self) -> dict[str, Field]:
        returned = self.fields | self._views
        for outline in self._outlines():
            for name, field in outline.of_kind("image").items():
                if field.channels < self.fields[name].channels:
                    returned[outline.view or name] = as_gray(self.fields[name])
        return returned

    @property
    def _views(self) -> dict[str, Field]:
        return {view: self.fields[self._image_names()[0]] for view in views_of(self.augment)}

    @property
    def _mixed(self) -> bool:
        return self._outlines()[0].mixed

    @property
    def _normalizes(self) -> bool:
        return self._scale.floats if self._scale else self.normalize is not False

    def _draws(self) -> bool:
        return any(step._random for step in self.augment)

    def _origins(self, indices: np.ndarray, roughly: bool = False) -> list[Origin]:
        remapped = len(self) != len(self.pack)  # by a subclass
        return [] if remapped else [Origin(self.pack, indices, np.arange(len(indices)))]

    def _read(
        self, request: Request, memory: Memory, names: Iterable[str] = (), clip: int = 1
    ) -> Batch:
        store, normalizes = store_of(self.pack), self._normalizes
        key, known = (*self.augment, normalizes, self._foreign, *names), self._known_readings
        if not (readings := known.get(key)):
            chosen = list(names or self.fields)
            readings = known[key] = [
                Reading(outline, chosen, normalizes, store.fields, self._foreign)
                for outline in self._outlines()
            ]
        reader = FieldReader(store, Rows(store.samples, request.indices), self.fields, clip=clip)
        return reader.read(readings, request.keys, request.sampled, memory)


def outlines_of(
    manifest: Manifest, fields: Mapping[str, Field], steps: tuple[Augment, ...]
) -> list[Outline]:
    sides: Any = manifest.fields[manifest.grid].sides if manifest.grid else (None,)
    size, views = None if None in sides else sides, views_of(steps)
    starts = [Outline(manifest, fields, size, view, views, steps) for view in views or [None]]
    return [outline_after(steps, start) for start in starts]


def _check_plain_arrays(store: Store, fields: Mapping[str, Field]) -> None:
    """An array of the picture's size is a mask or the like, which steps would leave behind."""
    for name, field in fields.items():
        if field.kind == "array" and len(field.shape) > 1 and name not in VOLUME_GEOMETRY:
            shape, sides = store.value(name, 0).shape, (*store.size(str(store.manifest.grid), 0),)
            if sides in (shape[: len(sides)], shape[-len(sides) :]):
                raise PackError(
                    f"{name!r} has the size of the picture, but is a plain array, which steps do "
                    "not move; write the pack with its kind (mask, image, depth...) in fields, or "
                    "leave it out with the dataset's fields="
                )


def warn_of_small_windows(store: Store, names: Iterable[str], window: Sequence[int]) -> None:
    """It judges by the first sample. A mask alone is quick to decode."""
    fields = {name: store.fields[name] for name in names}
    whole = [name for name, f in fields.items() if f.codec.reads == "whole" and f.has_channels]
    if whole and len(store):
        sides = store.size(str(store.manifest.grid), 0)
        times = math.prod(sides[-len(window) :]) / math.prod(window)
        if times >= _WASTEFUL and math.prod(sides) >= _LARGE:
            crop, stored = ("x".join(map(str, size)) for size in (window, sides))
            warnings.warn(
                f"each {crop} crop decodes all {stored} of {whole[0]!r}, {times:.0f} times as "
                f"much, since it is stored as {fields[whole[0]].storage}; build with storage: "
                "tiles, which is as lossless",
                stacklevel=4,
            )


class Derived(BatchReader):
    """A dataset that makes its samples from those of another, or of a split."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, base, class_name = dataset, base_of(dataset), type(self).__name__
        if not isinstance(base, Dataset):
            kind = type(base).__name__
            raise TypeError(f"{class_name} takes a reader.Dataset or a split of one, not a {kind}")
        if base._overridden:
            raise TypeError(
                f"{class_name} reads the pack itself, and would pass over the __getitem__ of "
                f"{type(base).__name__}; move that code into a transform"
            )
        self.pack = base.pack

    def _only_image(self) -> str:
        if len(images := self._base._image_names()) != 1:
            class_name = type(self).__name__
            raise PackError(
                f"{class_name} needs one image field, not {images}; choose with fields="
            )
        return images[0]

    @property
    def _inner(self) -> Sequence[Any]:
        return [self.dataset]

    @property
    def _base(self) -> Dataset:
        return base_of(self.dataset)

    @property
    def _mixed(self) -> bool:
        return self._base._mixed

    @property
    def _normalizes(self) -> bool:
        return self._base._normalizes
