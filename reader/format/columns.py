"""Which Arrow columns a shard's table and index have, and how each is laid out."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reader.format.manifest import Field


class ColumnLayout(NamedTuple):
    """Items of shape `item`, inside `lists` levels of variable-length lists."""

    dtype: str
    item: tuple[int, ...] = ()
    lists: int = 0

    @property
    def values(self) -> np.dtype:
        return np.dtype("uint8" if self.dtype in ("str", "bool") else self.dtype)

    @property
    def item_bytes(self) -> int:
        return math.prod(self.item) * self.values.itemsize

    @property
    def depth(self) -> int:
        """Levels of offsets: a string is a list of bytes."""
        return self.lists + (self.dtype == "str")

    def arrow_type(self) -> pa.DataType:
        kind = pa.large_string() if self.dtype == "str" else pa.from_numpy_dtype(self.values)
        if self.item:
            kind = pa.list_(kind, math.prod(self.item))
        for _ in range(self.lists):
            kind = pa.large_list(kind)
        return kind


CHECKSUMS = ColumnLayout("uint64", lists=1)  # `NAME.checksums`, which only some indexes have


def table_columns(fields: Mapping[str, Field], pooled: bool) -> dict[str, ColumnLayout]:
    columns = {}
    for name, field in fields.items():
        if field.has_pixels:
            if pooled:
                columns[name] = ColumnLayout("int64")
        elif field.kind == "instance_masks":
            columns[name] = ColumnLayout("uint32", lists=2)
        elif field.storage == "flat":
            columns[name] = ColumnLayout(field.dtype, lists=1)
            columns[f"{name}.shape"] = ColumnLayout("int64", (len(field.shape),))
        else:
            item = tuple(side for side in field.shape if side is not None)
            columns[name] = ColumnLayout(field.dtype, item, lists=int(None in field.shape))
    return columns


def index_columns(pictured: Mapping[str, Field]) -> dict[str, ColumnLayout]:
    columns = {}
    for name, field in pictured.items():
        columns[f"{name}.extent"] = ColumnLayout(
            "int64", (2 + len(field.sides),)
        )  # start, bytes, sides
        columns[f"{name}.range"] = ColumnLayout("float64", (2,))
        columns[f"{name}.hash"] = columns[f"{name}.source"] = ColumnLayout("uint64")
        if field.traits.follows == "vectors":
            columns[f"{name}.unknown"] = ColumnLayout("int64")  # vectors
        if field.kind == "mask" and field.is_volume:
            columns[f"{name}.labelled"] = ColumnLayout(
                "int64", lists=1
            )  # some voxels, by flat index
    return columns
