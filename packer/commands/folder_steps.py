"""An `ImageFolder`'s transform as compiled steps, over the packs that hold its pictures."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from reader.batches.joining import joined
from reader.batches.memory import Memory
from reader.batches.passes import Passes
from reader.batches.pictures import Parts, Pictures
from reader.conversion import converted
from reader.datasets.base import Request
from reader.datasets.dataset import Dataset
from reader.errors import PackError
from reader.format.manifest import Field
from reader.store.pack import Pack


class FolderSteps:
    """Raises a `PackError` that names the step, if `transform` has no compiled equal."""

    def __init__(self, transform: Callable[..., Any], packs: Sequence[Pack]) -> None:
        self._state = _state_of(transform)
        self._converted = converted(transform)
        if not self._converted.scale:
            raise PackError("it gives a PIL image, having no step such as ToTensor")
        self._datasets = [Dataset(pack, ["image"], transform) for pack in packs]
        if any(dataset._mixed for dataset in self._datasets):
            raise PackError("it joins the samples of a batch")
        self.draws = any(step._random for step in self._converted.steps)

    def suit(self, transform: Callable[..., Any]) -> bool:
        """Scripts edit a pipeline in place, as to insert a step or to raise a size."""
        if self._state is not None and self._state == _state_of(transform):
            return True
        with suppress(PackError):
            return converted(transform) == self._converted
        return False

    def read(
        self, places: np.ndarray, request: Request, memory: Memory,
        unpacked: Callable[[int], torch.Tensor],
    ) -> Pictures | Parts:  # fmt: skip
        """`unpacked` makes the sample at a place in the batch, if no pack holds its picture."""
        parts, members = [], []
        for number in sorted(set(places[:, 0].tolist())):
            members.append(at := np.flatnonzero(places[:, 0] == number))
            if number < 0:
                parts.append(_finished([unpacked(place) for place in at.tolist()]))
                continue
            rows = request.part(at, places[at, 1])
            parts.append(self._datasets[number]._read(rows, memory)["image"])
        alike = [replace(p, stacked=bool((p.passes.size == p.passes.size[0]).all())) for p in parts]
        return joined([{"image": part} for part in alike], members)["image"]


def _state_of(transform: object) -> bytes | None:
    """Quicker to compare than its conversion."""
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(transform)
    return None


def _finished(images: Sequence[torch.Tensor]) -> Pictures:
    arrays = [np.ascontiguousarray(image.numpy().transpose(1, 2, 0)) for image in images]
    sizes = np.array([array.shape[:2] for array in arrays], np.int64)
    dtype: Any = arrays[0].dtype.name
    field = Field("image", dtype, (None, None, arrays[0].shape[2]), "raw")
    return Pictures(field, arrays, Passes(sizes), dtype, stacked=False)
