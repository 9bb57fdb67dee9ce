"""`Ragged`: the values of a batch whose shapes differ between samples."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, SupportsIndex, cast

import numpy as np
import torch

from reader.caching import Pickled, cached
from reader.format.manifest import Field

Axes = tuple[int | None, int | None]  # the start and stop of those that `padded` gives a mask for
INSTANCE_AXES: Axes = (None, 1)
PIXEL_AXES: Axes = (-2, None)


def axes_of(field: Field) -> Axes:
    """Of a pixel field, or of instance masks."""
    return (-len(field.sides), None) if field.has_pixels else INSTANCE_AXES


class Ragged(Pickled):
    """Tensors of different shapes in one storage. `ragged[i]` is sample i's, as a view.

    `values` is the flat tensor of all elements, and `shapes` an array with a row per sample. `axes`
    are the start and stop of those that `padded` gives a mask for. Batches hold one for instance
    fields and for pictures of different sizes.
    """

    def __init__(self, values: Any, shapes: np.ndarray, axes: Axes = INSTANCE_AXES) -> None:
        self.values, self.shapes, self._axes = values, shapes, axes

    def __getstate__(self) -> dict[str, Any]:
        """Without a NumPy array, which `torch.load` refuses by default."""
        return super().__getstate__() | {"shapes": self.shapes.tolist()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        axes = state["_axes"]  # a slice, in a batch that release 0.1 saved
        self.values, self.shapes = state["values"], np.array(state["shapes"], np.int64)
        self._axes = (axes.start, axes.stop) if isinstance(axes, slice) else axes

    @cached
    def _starts(self) -> list[int]:
        return [0, *np.cumsum(self.shapes.prod(axis=1)).tolist()]

    @property
    def dtype(self) -> torch.dtype:
        """That of its values."""
        return cast(torch.dtype, self.values.dtype)

    @property
    def device(self) -> torch.device:
        """That of its values."""
        return cast(torch.device, self.values.device)

    @property
    def shape(self) -> NoReturn:
        """There is none: this raises an error that says what to use."""
        raise AttributeError(
            "a Ragged has no one shape: index it by sample, use .padded(), or give pictures "
            "one size with resize or a crop"
        )

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[operator.index(index)]
        return self.values[self._starts[i] : self._starts[i + 1]].reshape(self.shapes[i].tolist())

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        sides = ", ".join(
            str(low) if low == high else f"{low}..{high}"
            for low, high in zip(self.shapes.min(axis=0), self.shapes.max(axis=0), strict=True)
        )
        return f"Ragged({len(self)} x ({sides}), {self.dtype}, {self.device})"

    def to(self, *args: Any, **kwargs: Any) -> "Ragged":
        """As `Tensor.to`, in one transfer."""
        return self._with(self.values.to(*args, **kwargs))

    def cpu(self) -> "Ragged":
        """A `Ragged` on the CPU."""
        return self.to("cpu")

    def cuda(self, *args: Any, **kwargs: Any) -> "Ragged":
        """As `Tensor.cuda`, in one transfer."""
        return self._with(self.values.cuda(*args, **kwargs))

    def pin_memory(self) -> "Ragged":
        """A `Ragged` in pinned memory."""
        return self._with(self.values.pin_memory())

    def _with(self, values: Any) -> "Ragged":
        return Ragged(values, self.shapes, self._axes)

    def padded(self, fill: float = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """One (B, ...) tensor padded at the end of each axis, and a mask that is True on data.

        The mask is (B, N) for instance fields, (B, H, W) for pictures and (B, D, H, W) for volumes.
        """
        largest = self.shapes.max(axis=0).tolist()
        tensor = self.values.new_full((len(self), *largest), fill)
        axes = slice(*self._axes)
        valid = torch.zeros((len(self), *largest[axes]), dtype=torch.bool, device=self.device)
        for i, item in enumerate(self):
            inside = tuple(slice(side) for side in item.shape)
            tensor[i][inside] = item
            valid[i][inside[axes]] = True
        return tensor, valid


# Saved batches name this class by its module, so it stays here. Release 0.2 wrote reader.Ragged,
# and `torch.load` checks names by default from torch 2.6 on.
torch.serialization.add_safe_globals([Ragged])
if torch.__version__ >= "2.6":
    torch.serialization.add_safe_globals([(Ragged, "reader.Ragged")])


def ragged_items(items: np.ndarray, counts: np.ndarray) -> Ragged:
    """From all samples' items along one axis, and how many each sample has."""
    shapes = np.empty((len(counts), items.ndim), np.int64)
    shapes[:, 0], shapes[:, 1:] = counts, items.shape[1:]
    return Ragged(items.reshape(-1), shapes)


def on_values(value: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to the array or tensor in a batch's value. Text is left alone."""
    if isinstance(value, Ragged):
        return value._with(function(value.values))
    if isinstance(value, list) and value and isinstance(value[0], Ragged):  # of clips
        return [on_values(clip, function) for clip in value]
    return function(value) if isinstance(value, np.ndarray | torch.Tensor) else value
