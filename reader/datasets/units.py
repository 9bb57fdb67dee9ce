"""Between what a model sees and the source's own units."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec
import torch

from reader.batches.collation import Sample
from reader.datasets.base import NORMALIZED
from reader.datasets.routes import base_of
from reader.errors import PackError
from reader.format.manifest import Field
from reader.format.normalization import Scaling, scaling_of
from reader.store.pack import Pack


class FieldTransform:
    """A transform that knows the fields of a pack, given as a path, a `Pack` or a dataset."""

    def __init__(self, pack: Any) -> None:
        opened = Pack(pack) if isinstance(pack, str | os.PathLike) else getattr(pack, "pack", pack)
        if not hasattr(opened, "fields"):
            raise TypeError(
                f"{type(self).__name__} takes a pack's path, a Pack or a dataset, not {pack!r}"
            )
        self._fields: dict[str, Field] = opened.fields

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fields": msgspec.to_builtins(self._fields)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _fields=msgspec.convert(state["_fields"], dict[str, Field]))


class Normalize(FieldTransform):
    """A transform that applies the normalization of `pack` to a sample or batch read without it.

    `pack` is a path, a `Pack` or a dataset; of a dataset, it takes the normalization and the views.
    Images must be in the source's units still: 0..255 for 8-bit pictures, in any dtype.
    """

    def __init__(self, pack: Any) -> None:
        super().__init__(pack)
        base = base_of(pack)
        parts = [part._returned.values() for part in getattr(base, "_bases", ())]
        if len({tuple(f.normalize for f in fields if f.normalize) for fields in parts}) > 1:
            raise PackError(
                "the parts of this Mixture are normalized differently; give each its own "
                "transform=reader.Normalize(part)"
            )
        read = getattr(getattr(base, "_base", base), "_returned", {})
        self._fields = {n: field for n, field in (self._fields | read).items() if field.normalize}

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(sample, Mapping):
            raise TypeError(f"Normalize takes a whole sample, not a {type(sample).__name__}")
        result = sample.copy() if isinstance(sample, Sample) else dict(sample)
        for name, field in self._fields.items():
            if name in sample:
                if any(t is sample[name] and t._version == v for t, v in NORMALIZED.get()):
                    raise PackError(
                        f"reader.Normalize would normalize {name!r} twice; give the Dataset "
                        "normalize=False"
                    )
                values = sample[name].as_subclass(torch.Tensor).float()
                result[name] = _scaling(name, field, sample).apply(values, torch)
        return result


def denormalize(
    x: torch.Tensor, name: str, field: Field, sample: Mapping[str, Any] | None
) -> torch.Tensor:
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"denormalize takes a tensor, not a {type(x).__name__}")
    sides = "D, H, W" if field.is_volume else "H, W"
    if field.channels > 1 and x.shape[: -len(field.sides)][-1:] not in (
        (),
        (1,),
        (field.channels,),
    ):
        raise ValueError(
            f"denormalize takes (..., {field.channels}, {sides}), not {tuple(x.shape)}"
        )
    return _scaling(name, field, sample).undo(x.float(), torch)


def _scaling(name: str, field: Field, sample: Mapping[str, Any] | None) -> Scaling:
    if not field.normalizable:
        raise PackError(f"{name!r} is not an image field, so it has no normalization")
    keys, given = list(field.scaled_by(name)), sample or {}
    if not given.keys() >= set(keys):
        raise PackError(f"{name!r} is scaled per sample: pass a sample that has {keys}")
    return scaling_of(field, *(torch.as_tensor(given[key]).cpu().numpy() for key in keys))
