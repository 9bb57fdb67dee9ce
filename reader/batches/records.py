"""Fills the arrays of records that the kernels read."""

from typing import NamedTuple

import numpy as np

from reader.augment.layers import Layers
from reader.kernels.pictures import describe
from reader.kernels.records import Layer, VolumeLayer

Array = np.ndarray


def addresses_of(array: Array) -> Array:
    """The address of each row. The caller keeps the array alive."""
    start, stride = array.ctypes.data, array.strides[0] or 1
    return np.arange(start, start + stride * len(array), stride)


def picture_records(addresses: Array, sizes: Array, channels: int, itemsize: int) -> Array:
    """Contiguous (H, W, C) pictures, or (D, H, W, C) volumes."""
    return describe(addresses, sizes, sizes, channels, itemsize, False, False)


class LayerRecords(NamedTuple):
    records: Array  # (samples, layers), with no painter or fill yet
    edges: Array  # what they point to


def layer_records(layers: Layers) -> LayerRecords:
    kind = VolumeLayer if layers.low.shape[-1] == 3 else Layer
    records, edges = np.zeros(layers.source.shape, kind.dtype), np.ascontiguousarray(layers.edges)
    for name in ("source", "matrix", "flip", "reach", "low", "high"):
        records[name] = getattr(layers, name)
    if count := edges.shape[2]:
        records["edges"] = addresses_of(edges.reshape(-1, count * edges.shape[3])).reshape(
            records.shape
        )
        records["edge_count"] = count
    return LayerRecords(records, edges)
