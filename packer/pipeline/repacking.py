"""What `packer.write` takes over from a `reader.Dataset` or `reader.Pack`, or a part of one."""

import copy
import sys
from collections.abc import Mapping
from typing import Any, get_args

import msgspec
import numpy as np

from packer.pipeline.classes import classes_owner
from packer.pipeline.sample_values import PlacedSample, as_array
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.recipe.key_types import PixelType
from reader.errors import PackError
from reader.format.geometry import GEOMETRY_FIELDS
from reader.format.kinds import KINDS
from reader.format.manifest import INSTANCE_KINDS, PIXEL_KINDS, VOLUME_GEOMETRY, Field, Manifest
from reader.store.pack import Pack, store_of

Declared = Mapping[str, Mapping[str, Any]]
# A pack with one of these has geometry fields.
_PLACED = [name for name, kind in KINDS.items() if kind.on_picture]
_SHEAR = "resize_shear"


def repacked(dataset: Any, declared: Declared, has_classes: bool) -> "Repacked | None":
    """None for any other dataset. A `transform` or a subclass may change what a value means."""
    base, rows = dataset, None
    if "torch" in sys.modules:  # which a Pack does without
        from reader.datasets.routes import base_of, rows_in_base

        base = base_of(dataset)
        rows = None if base is dataset else rows_in_base(dataset, np.arange(len(dataset)))
    ours = getattr(type(base), "__getitem__", None) is Pack.__getitem__
    if hasattr(base, "_returned"):
        from reader.datasets.dataset import Dataset

        ours = isinstance(base, Dataset) and not base._by_sample
    return Repacked(base, rows, declared, has_classes) if ours else None


class Repacked:
    """The samples in the form that `packer.write` takes, with their `fields` and `classes`."""

    def __init__(
        self, base: Any, rows: np.ndarray | None, declared: Declared, has_classes: bool
    ) -> None:
        self._base, self._rows, self._declared = base, rows, declared
        self._tensors = not isinstance(base, Pack)
        manifest = store_of(base.pack if self._tensors else base).manifest
        views = getattr(base, "_views", {})
        read = getattr(base, "_returned", base.fields)
        self._old: dict[str, Field] = {
            name: field
            for name, field in read.items()
            if not (views and field.kind == "image" and name not in views)
            and declared.get(name, {}).get("kind", field.kind) == field.kind
        }
        self._choose_units(read)
        self.fields = {name: self._keys(name, field) for name, field in self._old.items()}
        self._choose_geometry(manifest, read)
        for name in self._left_out | self._geometry:
            self.fields.pop(name, None)
        self.classes = {} if has_classes else self._classes(manifest)
        for name, given in declared.items():
            self.fields[name] = self.fields.get(name, {}) | dict(given)

    def _choose_units(self, read: Mapping[str, Field]) -> None:
        """Pictures stay in their source's units wherever that gives the same values back."""
        base, declared = self._base, self._declared
        scaled = {name: field for name, field in read.items() if field.normalize}
        asked = any(declared.get(name, {}).get("normalize") for name in scaled)
        exact = not getattr(base, "augment", None) and all(map(self._repeatable, scaled))
        normalizes = getattr(base, "_normalizes", True)
        if self._tensors and normalizes and (asked or exact):
            self._base = copy.copy(base)
            self._base.normalize, self._base._scale = False, None
        # Those whose values come normalized, and those for which the new pack will do that.
        self._normalized = {n for n, f in scaled.items() if f.prenormalized and not self._tensors}
        if getattr(self._base, "_normalizes", False):
            self._normalized = set(scaled)
        self._scaled: set[str] = set()
        for name in scaled:
            given = declared.get(name, {})
            if given.get("normalize") and name in self._normalized:
                raise PackError(f"{name} is stored normalized; write a reader.Dataset of that pack")
            fits = self._repeatable(name) or (asked and not given.keys() & {"dtype", "channels"})
            plain = name in self._old and name not in self._normalized
            if normalizes and fits and plain and "normalize" not in given:
                self._scaled.add(name)
        anew = self._scaled | {name for name in scaled if declared.get(name, {}).get("normalize")}
        self._left_out = {key for name in anew for key in scaled[name].scaled_by(name)}
        for name in getattr(base, "_normalizations", ()):  # the pack's own is of no more use
            self._left_out |= base.pack.fields[name].scaled_by(name).keys()

    def _repeatable(self, name: str) -> bool:
        if not (field := self._old.get(name)):  # it is declared as another kind, or has views
            return False
        given = self._declared.get(name, {})
        member = field.normalize and field.normalize.range_from
        ranged = not field.codec.lossless and field.scaled_by(name)  # the range was the source's
        changed = given.keys() & {"normalize", "dtype", "channels"}
        return not (field.prenormalized or ranged or changed) and member in (None, *self._old)

    def _keys(self, name: str, field: Field) -> dict[str, Any]:
        keys: dict[str, Any] = {"kind": field.kind}
        if not field.has_pixels:
            # Labels that MixUp has blended are shares.
            blended = field.kind == "label" and getattr(self._base, "_mixed", False)
            if blended and as_array(self._base[0][name]).dtype.kind == "f":
                keys["kind"] = "array"
            return keys | {"per_instance": field.per_instance}
        if not field.normalizable and field.dtype in get_args(PixelType):
            keys["dtype"] = field.dtype
        if field.encoded and field.codec.lossless:
            keys["storage"] = field.storage
        return keys | {"nonfinite": "keep"}

    def _choose_geometry(self, manifest: Manifest, read: Mapping[str, Field]) -> None:
        kinds = {name: given.get("kind") for name, given in self._declared.items()}
        kinds |= {name: given["kind"] for name, given in self.fields.items()}
        pictured = [name for name, kind in kinds.items() if kind in PIXEL_KINDS and name in read]
        if not any(name == manifest.grid or read[name].ratio == (1, 1) for name in pictured):
            for name in (n for n, field in self._old.items() if field.kind in INSTANCE_KINDS):
                each = self._old[name].kind != "instance_masks"  # they have no picture to move with
                self.fields[name] = {"kind": "array", "per_instance": each}
                kinds[name] = self._declared.get(name, {}).get("kind")
        self._geometry: set[str] = set()
        self._unasked: set[str] = set()
        if any(read[name].is_volume for name in pictured):
            if not read.keys() >= VOLUME_GEOMETRY.keys():
                self._left_out |= VOLUME_GEOMETRY.keys() - {"affine"}
        elif any(kind in _PLACED for kind in kinds.values()):
            self._geometry = {*GEOMETRY_FIELDS, _SHEAR}
            # A dataset that leaves them out gives a pack without them, unless pictures move now.
            moved = any(
                o.get("resize") or o.get("kind") in _PLACED for o in self._declared.values()
            )
            if not (moved or read.keys() & {*GEOMETRY_FIELDS, "area"}):  # area needs resize_scale
                self._unasked = self._geometry

    def _classes(self, manifest: Manifest) -> dict[int, str]:
        owner = classes_owner(manifest)
        if owner and manifest.fields[owner].kind != "mask":
            return manifest.classes if owner in self._old else {}
        settings = manifest.settings.get("fields", {})
        named = [n for n, given in settings.items() if given.get("classes") or given.get("colors")]
        if not any(manifest.class_counts.values()):  # nothing was checked against these names
            return manifest.classes
        for name in named or [str(owner)]:
            changed = self._declared.get(name, {}).keys() & {"map", "threshold", "classes"}
            if name in self._old and not changed:
                self.fields[name]["classes"] = manifest.classes
        return {}

    def __len__(self) -> int:
        return len(self._base if self._rows is None else self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        given = self._base[index if self._rows is None else int(self._rows[index])]
        sample = {n: v for n, v in given.items() if n not in self._left_out | self._geometry}
        for name, field in self._old.items():
            if field.has_pixels:
                sample[name] = self._picture(as_array(sample[name], copy=False), field)
        geometry = {n: as_array(given[n]) for n in GEOMETRY_FIELDS if n in given and self._geometry}
        # A pack cannot say that a picture was turned, or joined from several.
        if _SHEAR in given or np.isnan(geometry.get("resize_scale", 0)).any():
            geometry = {}
        return PlacedSample(sample, geometry)

    def _picture(self, pixels: np.ndarray, field: Field) -> np.ndarray:
        """With its channels last, and in the dtype that a `Dataset` has widened."""
        if not field.has_channels:
            pixels = pixels[..., None]
        elif self._tensors:
            pixels = np.moveaxis(pixels, 0, -1)
        if pixels.dtype.kind == "f":
            return pixels
        narrow = np.dtype(field.dtype)
        if field.kind == "mask":
            narrow = np.promote_types(narrow, np.min_scalar_type(MASK_PADDING))
        return pixels.astype(narrow, copy=False)

    def plan(self, name: str, plan: FieldPlan) -> FieldPlan:
        """With the old pack's normalization, if the new one is to apply it."""
        if plan.kind == "mask" and name in self._old and self._old[name].fill == MASK_PADDING:
            # There it meant "ignore", even if these samples hold no other class.
            context = msgspec.structs.replace(plan.context, knows_255=True)
            return msgspec.structs.replace(plan, context=context)
        if name not in self._scaled or not (how := self._old[name].normalize):
            return plan
        plan = msgspec.structs.replace(plan, normalize=how)
        if how.method == "zscore" and not how.measured:
            return msgspec.structs.replace(plan, zscore="volume", percentiles=how.percentiles or ())
        return plan

    def described(self, fields: Mapping[str, Field]) -> dict[str, Field]:
        """The new pack's fields, with what no key of `fields` can declare."""
        return {
            n: self._described(n, given) for n, given in fields.items() if n not in self._unasked
        }

    def _described(self, name: str, field: Field) -> Field:
        old, given = self._old.get(name), self._declared.get(name, {})
        if not old or old.kind != field.kind:
            return field
        return msgspec.structs.replace(
            field,
            keypoint_names=old.keypoint_names,
            skeleton=old.skeleton,
            flip_order=field.flip_order if "flip_pairs" in given else old.flip_order,
            channel_names=old.channel_names if old.channels == field.channels else (),
            display=field.display if name in self._normalized else old.display,
        )
