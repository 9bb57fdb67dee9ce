"""Fills the arrays of records that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from reader.augment.layers import Layers
from reader.kernels.records import Layer, Picture

Array = np.ndarray


def addresses_of(array: Array) -> Array:
    """The address of each row. The caller keeps the array alive."""
    return array.ctypes.data + array.strides[0] * np.arange(len(array))


def picture_records(addresses: Any, sizes: Array, channels: int, itemsize: Any) -> Array:
    """Contiguous (H, W, C) pictures."""
    records = np.zeros(len(sizes), Picture.dtype)
    records["address"], records["height"], records["width"] = addresses, sizes[:, 0], sizes[:, 1]
    records["channels"], records["pixel"] = channels, channels * itemsize
    records["stride"] = sizes[:, 1] * (channels * itemsize)
    return records


class LayerRecords(NamedTuple):
    records: Array  # (samples, layers), with no painter or fill yet
    edges: Array  # what they point to


def layer_records(layers: Layers) -> LayerRecords:
    records, edges = np.zeros(layers.source.shape, Layer.dtype), np.ascontiguousarray(layers.edges)
    for name in ("source", "matrix", "flip", "reach", "low", "high"):
        records[name] = getattr(layers, name)
    if count := edges.shape[2]:
        records["edges"] = addresses_of(edges.reshape(-1, 3 * count)).reshape(records.shape)
        records["edge_count"] = count
    return LayerRecords(records, edges)
