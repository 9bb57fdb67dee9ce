"""Makes one batch of any map-style dataset for the `Loader`, and says which sample failed."""

from typing import Any

import numpy as np
import torch

from reader.batches.collation import Batch, stack
from reader.batches.resident import ResidentTarget
from reader.batches.target import Target
from reader.datasets.base import BatchReader
from reader.datasets.subsets import Through
from reader.errors import PackError


class Maker:
    def __init__(self, dataset: Any, target: Target) -> None:
        self.target = target
        self.inner = Through(dataset)
        self.dataset = dataset = self.inner.dataset
        # A subclass with its own __getitem__ must be read through it.
        self.ours = getattr(type(dataset), "__getitem__", None) is BatchReader.__getitem__

    def make(self, indices: np.ndarray, keys: np.ndarray) -> Batch:
        rows = self.inner(indices)
        with self.target.making():
            if self.ours and self.dataset.transform is None:
                try:
                    batch: Batch = self.dataset._batch(rows, keys, self.target)
                except Exception:
                    self._samples(indices, rows, keys)  # raises, if one sample is to blame
                    raise
                return batch
            return self.target.finish(self._converted(stack(self._samples(indices, rows, keys))))

    def _samples(self, indices: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> list[Any]:
        samples = []
        resident = self.target if isinstance(self.target, ResidentTarget) else None
        for i, row in enumerate(rows.tolist()):
            try:
                dataset = self.dataset
                samples.append(
                    dataset._sample(row, keys[i : i + 1], resident) if self.ours else dataset[row]
                )
            except Exception as error:
                raise _with_index(error, int(indices[i])) from error
        return samples

    def _converted(self, batch: Batch) -> Batch:
        """Apply `dtype` and `channels_last` to the images of a batch made sample by sample."""
        images = getattr(self.dataset, "_images", ())
        for name in batch.keys() & images:
            if self.target.dtype:
                batch[name] = batch[name].to(getattr(torch, self.target.dtype))
            if self.target.channels_last and getattr(batch[name], "ndim", 0) == 4:
                batch[name] = batch[name].contiguous(memory_format=torch.channels_last)
        return batch


def _with_index(error: Exception, index: int) -> Exception:
    message = f"sample {index}: {error}"
    try:
        return type(error)(message)
    except Exception:  # its constructor wants other arguments
        return PackError(f"{message} ({type(error).__name__})")
