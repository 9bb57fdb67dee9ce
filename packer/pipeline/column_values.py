"""The columns that `packer.add_columns` is given, checked and made ready for the tables."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple, cast

import numpy as np

from packer.pipeline.sample_values import as_array, as_text, is_texts
from reader.format.manifest import DType, Field

_SEVERAL = "a list, array or tensor with a value for each sample"


class NewColumn(NamedTuple):
    field: Field
    values: Any  # one array with a row for each sample, or a list of texts or of arrays


def column_of(given: Any, samples: int) -> NewColumn:
    """Raises `ValueError`. One array is neither copied nor walked through."""
    unordered = isinstance(given, str | bytes | Mapping | Set)
    if unordered or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0:
        raise ValueError(f"expected {_SEVERAL}, got {type(given).__name__}")
    if len(given) != samples:
        raise ValueError(f"it has {len(given):,} values, but the pack has {samples:,} samples")
    if np.ma.is_masked(given):
        raise ValueError("it has masked values; choose what they become, as with filled(np.nan)")
    if hasattr(given, "__array__") and not hasattr(given, "detach"):
        given = np.asarray(given)
    if hasattr(given, "detach") or (isinstance(given, np.ndarray) and given.dtype.kind not in "OU"):
        return _stacked(as_array(given, copy=False))
    items = given.tolist() if isinstance(given, np.ndarray) else list(given)
    first = next((item for item in items if not isinstance(item, list | tuple) or item), None)
    if isinstance(first[0] if isinstance(first, list | tuple) else first, str):
        return _texts(items, several=not isinstance(first, str))
    if set(map(type, items)) <= {bool, int, float}:
        return _stacked(as_array(items))
    return _arrays(items)


def _stacked(array: np.ndarray) -> NewColumn:
    if not array.size:
        raise ValueError(f"its values have the shape {array.shape[1:]}, which holds nothing")
    return NewColumn(Field("array", cast(DType, array.dtype.name), array.shape[1:]), array)


def _texts(items: list[Any], several: bool) -> NewColumn:
    values = []
    for row, item in enumerate(items):
        if not is_texts(item if several else [item]):
            wanted = "a list of text" if several else "text"
            raise ValueError(f"sample {row}: expected {wanted} as in others, got {item!r:.40}")
        try:
            values.append(as_text(item))
        except UnicodeEncodeError:
            raise ValueError(f"sample {row}: its text is not valid Unicode") from None
    return NewColumn(Field("text", "str", (None,) * several), values)


def _arrays(items: list[object]) -> NewColumn:
    arrays = []
    for row, item in enumerate(items):
        try:
            arrays.append(as_array(item, copy=False))
        except (ValueError, TypeError) as error:
            advice = "; use NaN for a missing number" * (item is None)
            raise ValueError(f"sample {row}: {error}{advice}") from None
    filled = [array for array in arrays if array.size] or arrays
    dtype = cast(DType, np.result_type(*{array.dtype for array in filled}).name)
    for row, array in enumerate(arrays):
        if array.shape == (0,) and filled[0].ndim:  # an empty list has no further sides
            arrays[row] = array = array.reshape(0, *filled[0].shape[1:])
        if array.ndim != filled[0].ndim:
            shapes = f"the shape {array.shape}, and another {filled[0].shape}"
            raise ValueError(f"sample {row} has {shapes}; give all as many axes")
    shapes_seen = {array.shape for array in arrays}
    if len(shapes_seen) == 1 and filled[0].size:
        return _stacked(np.stack(arrays, dtype=dtype))
    sides = zip(*shapes_seen, strict=True)
    shape = tuple((lengths[0] or None) if len(set(lengths)) == 1 else None for lengths in sides)
    arrays = [array.astype(dtype, copy=False) for array in arrays]
    return NewColumn(Field("array", dtype, shape, "flat"), arrays)


def as_instances(column: NewColumn, old: Field | None) -> NewColumn:
    """With a row for each instance. It keeps the kind of the field that it replaces."""
    field, values = column
    if old and field.shape and not any(map(len, values)):
        shape: Any = (0, *old.shape[1:])
        nothing: Any = [] if old.kind == "text" else np.zeros(shape, old.dtype)
        return NewColumn(old, [nothing] * len(values))
    if not field.shape or None in field.shape[1:]:
        raise ValueError("each sample needs a list with one value for each of its instances")
    shape = (None, *field.shape[1:])
    if not old or old.kind in ("array", "text"):
        return NewColumn(Field(field.kind, field.dtype, shape, per_instance=True), list(values))
    if (
        field.kind == "text"
        or shape != old.shape
        or (old.kind == "label" and "int" not in field.dtype)
    ):
        wanted = ", ".join(["N", *map(str, old.shape[1:])])
        raise ValueError(f"it replaces {old.kind}, so each value is ({wanted}) {old.dtype}")
    with np.errstate(over="ignore"):
        values = [value.astype(old.dtype) for value in values]
    for row, value in enumerate(values):
        if not np.isfinite(value).all():
            raise ValueError(f"sample {row}: a coordinate is NaN or Inf")
        if old.kind == "boxes" and (value[:, 2:] <= value[:, :2]).any():
            raise ValueError(f"sample {row}: a box has no area; boxes are x1, y1, x2, y2")
    return NewColumn(old, values)
