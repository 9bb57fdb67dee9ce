"""`Dataset`: a pack's samples as tensors that belong to the caller."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from reader.augment.steps import Augment, declared_size, draw_warp
from reader.batches.collation import Batch
from reader.batches.reading import Reading
from reader.batches.target import Target
from reader.datasets.base import BatchReader, Transform
from reader.datasets.subsets import Through
from reader.datasets.units import Normalize, denormalize
from reader.errors import PackError
from reader.format.manifest import Field
from reader.store.pack import Pack
from reader.store.summary import field_lines


class Dataset(BatchReader):
    """A map-style dataset of dicts. Images are (C, H, W) tensors, float32 if normalized.

    `fields` names the keys to read. `augment` lists crops and flips, which move all fields alike.
    `transform` is called on each finished sample. With `normalize=False`, images keep the units and
    dtype of their source. Every value is a copy: editing it changes no later read.
    """

    def __init__(
        self,
        pack: str | os.PathLike[str] | Pack,
        fields: Iterable[str] | None = None,
        augment: Sequence[Augment] | Augment | None = None,
        transform: Transform | None = None,
        normalize: bool = True,
        *,
        verify: bool = False,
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
        self.fields: dict[str, Field] = {
            name: self.pack._store.field(name)
            for name in ([names] if isinstance(names, str) else names)
        }
        if not self.fields:
            raise ValueError("fields is empty; name at least one, or pass None for all")
        self.augment = [augment] if isinstance(augment, Augment) else list(augment or [])
        for step in self.augment:
            if not isinstance(step, Augment):
                raise TypeError(
                    f"augment takes steps such as reader.RandomFlip(), not {step!r}; "
                    "other callables go in transform="
                )
        if self.augment and self.pack._store.manifest.grid is None:
            raise PackError(f"{self.pack.path} has no image or mask field to augment")
        if not isinstance(normalize, bool):
            raise TypeError("normalize is True or False; the recipe chooses the normalization")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable; {transform!r} may belong in augment=")
        if normalize and isinstance(transform, Normalize):
            raise ValueError("this would normalize twice; pass normalize=False with Normalize")
        self.transform, self.normalize = transform, normalize
        self._images = [name for name, field in self.fields.items() if field.kind == "image"]
        self._random = any(step._random for step in self.augment)

    @property
    def classes(self) -> dict[int, str]:
        """{label: name}."""
        return self.pack.classes

    def __repr__(self) -> str:
        title = f"Dataset({self.pack.path!r}, normalize={self.normalize}): {len(self):,} samples"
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
        return denormalize(x, field, self.pack._store.field(field), sample)

    def _stored(self) -> Sequence[str]:
        return list(self.fields)

    def _stacks(self, name: str) -> bool:
        """Whether a pixel field has one size in all samples, after `augment`."""
        field = self.pack._store.manifest.fields[name]
        if declared_size(self.augment):
            return field.ratio is not None
        return None not in field.shape

    def _reading(self, indices: np.ndarray, keys: np.ndarray) -> Reading:
        reading = Reading(self.pack, indices, self.normalize)
        if self.augment:
            reading.warp = draw_warp(self.augment, reading.grid_sizes, keys)
        return reading

    def _read(self, indices: np.ndarray, keys: np.ndarray, target: Target) -> Batch:
        reading = self._reading(indices, keys)
        return {
            name: reading.pixels(name, self._stacks(name), target)
            if field.has_pixels
            else reading.annotation(name, target)
            for name, field in self.fields.items()
        }


def under(dataset: Any, user: str) -> tuple[Dataset, Through, str]:
    """The `Dataset` under any subsets, the way to its indices, and its one image field."""
    through = Through(dataset)
    base = through.dataset
    if not isinstance(base, Dataset):
        raise TypeError(f"{user} takes a reader.Dataset or a split of one, not {dataset!r}")
    if len(base._images) != 1:
        raise PackError(f"{user} needs one image field, not {base._images}; choose with fields=")
    return base, through, base._images[0]
