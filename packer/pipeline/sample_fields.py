"""The fields of a dataset of dicts, and each of its samples checked against them."""

import re
from collections.abc import Mapping
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from packer.errors import RecipeError, Unreadable
from packer.findings import Findings
from packer.pipeline.sample_values import (
    as_array,
    as_text,
    geometry_of,
    is_texts,
    picture_of,
    volume_of,
)
from packer.sources.instances.keypoints import order_by_pairs
from packer.sources.source import SourcePicture
from packer.sources.volume import Volume
from reader.errors import PackError
from reader.format.manifest import INSTANCE_KINDS, PIXEL_KINDS, VOLUME_GEOMETRY, DType, Field


class SampleFields:
    """The first sample decides the fields. Only PIL images are taken for pictures unasked."""

    def __init__(self, first: Mapping[str, Any], declared: Mapping[str, Mapping[str, Any]]) -> None:
        if unknown := declared.keys() - first.keys():
            raise RecipeError(f"fields names {sorted(unknown)}, but a sample has {list(first)}")
        self.keys, self.declared = first.keys(), declared
        self.pixel_kinds: dict[str, str] = {}
        self.fields: dict[str, Field] = {}
        self._shapes: dict[str, tuple[int | None, ...]] = {}
        pictured = (name for name in declared if declared[name].get("kind") in PIXEL_KINDS)
        self._volumes = any(len(np.shape(first[name])) == 4 for name in pictured)
        self._geometry = VOLUME_GEOMETRY if self._volumes else {}
        for name, value in first.items():
            if name in self._geometry:
                continue
            given = declared.get(name, {})
            kind = given.get("kind", "image" if isinstance(value, Image.Image) else None)
            if not isinstance(name, str) or name.endswith(".shape"):
                raise PackError(f"{name!r} cannot be the name of a field")
            if kind in PIXEL_KINDS:
                self.pixel_kinds[name] = kind
                continue
            if extra := given.keys() - {"kind", "per_instance", "dtype", "flip_pairs"}:
                raise RecipeError(f"fields: {name}: {min(extra)} needs kind image or mask")
            try:
                self.fields[name] = _field(name, value, kind, given)
            except (ValueError, TypeError) as error:
                raise PackError(f"sample 0: {name}: {error}") from None
        if not self.pixel_kinds and any(f.kind in INSTANCE_KINDS for f in self.fields.values()):
            raise RecipeError("boxes, keypoints and instance masks need a field of kind image")
        if self._volumes and any(field.per_instance for field in self.fields.values()):
            raise RecipeError("volumes have no instances; give such fields kind array")
        self.fields |= self._geometry

    def split(self, sample: object, index: int) -> tuple[dict[str, SourcePicture], dict[str, Any]]:
        """A sample's pictures, and plain copies of its other values in the order of the fields."""
        if not isinstance(sample, Mapping) or sample.keys() != self.keys:
            raise PackError(f"sample {index} is not a dict with the keys {list(self.keys)}")
        pictures: dict[str, Any] = {}
        values: dict[str, Any] = {}
        for name, value in sample.items():
            try:
                if name in self._geometry:
                    values[name] = as_array(value)
                elif name in self.pixel_kinds and self._volumes:
                    pictures[name] = volume_of(value, f"sample {index}")
                elif name in self.pixel_kinds:
                    pictures[name] = picture_of(value, self.pixel_kinds[name], f"sample {index}")
                else:
                    values[name] = self._checked(name, value)
            except (ValueError, TypeError, Unreadable) as error:
                raise PackError(f"sample {index}: {name}: {error}") from None
        if self._volumes:
            try:
                given = {name: values[name] for name in values.keys() & self._geometry.keys()}
                values |= geometry_of(pictures, given)
            except ValueError as error:
                raise PackError(f"sample {index}: {error}") from None
        counts = {n: len(values[n]) for n, field in self.fields.items() if field.per_instance}
        if len(set(counts.values())) > 1:
            raise PackError(f"sample {index}: its instance fields differ in length: {counts}")
        return pictures, {name: values[name] for name in self.fields}

    def check_undeclared(
        self,
        pictures: Mapping[str, SourcePicture],
        values: Mapping[str, ArrayLike],
        findings: Findings,
    ) -> None:
        """Adds a stop for each plain array of a sample that ought to move with its pictures."""
        sizes = {p.grid.size if isinstance(p, Volume) else p.size for p in pictures.values()}
        resized = any(self.declared.get(name, {}).get("resize") for name in pictures)
        for name, value in values.items():
            if "kind" in self.declared.get(name, {}) or name in self._geometry:
                continue
            if self.fields[name].kind == "array" and (
                kind := _likely_kind(name, np.asarray(value), sizes, resized)
            ):
                detail = f"{name}: its shape is {np.shape(value)}"
                findings.add("array_as_is", detail, words={"field": name, "kind": kind})

    def _checked(self, name: str, value: Any) -> np.ndarray | str | list[str]:
        field = self.fields[name]
        if field.kind == "text":
            if not (is_texts(value) if field.shape else isinstance(value, str)):
                raise ValueError(f"expected text as in sample 0, got {type(value).__name__}")
            return as_text(value)
        array = as_array(value)
        if not array.size and field.per_instance:
            return np.zeros((0, *(side or 0 for side in field.shape[1:])), field.dtype)
        wanted = zip(array.shape, field.shape, strict=False)
        if array.ndim != len(field.shape) or any(b is not None and a != b for a, b in wanted):
            raise ValueError(f"expected the shape {field.shape}, got {array.shape}")
        if field.kind == "instance_masks":
            return array != 0
        if field.kind in INSTANCE_KINDS and not np.isfinite(array).all():
            raise ValueError("a coordinate is NaN or Inf")
        with np.errstate(all="ignore"):
            stored = array.astype(field.dtype, copy=False)
        lossy = stored is not array and not np.array_equal(stored, array, equal_nan=True)
        if lossy and field.kind not in INSTANCE_KINDS:
            raise ValueError(f"{array.dtype} does not fit {field.dtype}; declare a dtype in fields")
        seen = zip(self._shapes.get(name, array.shape), array.shape, strict=True)
        self._shapes[name] = tuple(a if a == b else None for a, b in seen)
        return stored

    def settled(self) -> dict[str, Field]:
        """With each side that turned out the same in all samples declared as such."""
        return {
            name: msgspec.structs.replace(f, shape=self._shapes[name]) if f.storage == "flat" else f
            for name, f in self.fields.items()
        }


def _likely_kind(
    name: str, array: np.ndarray, sizes: set[tuple[int, ...]], resized: bool
) -> str | None:
    name, shape = name.lower(), array.shape
    if resized and re.search("box", name) and (shape[-1:] == (4,) or shape == (0,)):
        return "boxes"
    if resized and re.search("point|landmark|joint|kpt", name) and shape[-1:] in ((0,), (2,), (3,)):
        return "keypoints"
    if not any(size in (shape[-len(size) :], shape[-len(size) - 1 : -1]) for size in sizes):
        return None
    if dense := re.search("flow|depth|disp", name):
        return dense[0].replace("disp", "disparity")
    if "masks" in name and shape not in sizes:
        return "instance_masks"
    return "mask" if "mask" in name or (shape in sizes and array.dtype.kind != "f") else "image"


def _field(name: str, value: object, kind: str | None, given: Mapping[str, Any]) -> Field:
    each = bool(given.get("per_instance"))
    if kind == "text" or (kind is None and (isinstance(value, str) or (is_texts(value) and value))):
        return Field("text", "str", () if isinstance(value, str) else (None,), per_instance=each)
    if kind == "boxes":
        return Field(kind, "float32", (None, 4), per_instance=True)
    if kind == "instance_masks":
        return Field(kind, "uint8", (None, None, None), per_instance=True)
    array = as_array(value)
    dtype = cast(DType, np.dtype(given.get("dtype", array.dtype)).name)
    if kind == "keypoints":
        if array.ndim != 3 or array.shape[2] != 3 or not array.shape[1]:
            raise ValueError(f"keypoints have the shape (N, K, 3), got {array.shape}")
        count, pairs = array.shape[1], given.get("flip_pairs")
        order = () if pairs is None else order_by_pairs(pairs, (), count, ("fields", name))
        return Field(kind, "float32", (None, count, 3), per_instance=True, flip_order=order)
    if kind == "label" or (
        kind is None and (name, array.ndim, array.dtype.kind) == ("label", 0, "i")
    ):
        return Field("label", "int64", (None,) * min(array.ndim, 1), per_instance=array.ndim > 0)
    if kind not in (None, "array"):
        raise ValueError(f"there is no kind {kind!r}")
    if each:
        if not array.ndim or 0 in array.shape[1:]:
            raise ValueError(f"a value of shape {array.shape} cannot be per instance")
        return Field("array", dtype, (None, *array.shape[1:]), per_instance=True)
    return Field("array", dtype, (None,) * array.ndim, "flat" if array.ndim else "column")
