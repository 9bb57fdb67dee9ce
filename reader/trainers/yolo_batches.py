"""A pack's samples in the form that Ultralytics' detectors take. It is never imported."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from reader.augment.step import Augment
from reader.batches.collation import Batch
from reader.caching import cached
from reader.datasets.dataset import Dataset
from reader.datasets.mixture import Mixture
from reader.datasets.routes import base_of, rows_in_base
from reader.errors import PackError
from reader.loading.loader import Loader
from reader.store.pack import Pack

Array = np.ndarray
_FIELDS = "image", "boxes", "labels", "path", "original_size", "resize_scale", "resize_offset"


def as_stored(dataset: Any) -> Any:
    """The same samples with only what a detector needs, and in bytes: it divides by 255 itself."""
    if isinstance(dataset, str | os.PathLike | Pack):
        dataset = Dataset(dataset)
    base = base_of(dataset)
    if base is not dataset:
        return as_stored(base).select(rows_in_base(dataset, np.arange(len(dataset))))
    if isinstance(base, Mixture):
        return Mixture([as_stored(part) for part in base.datasets], base._counts, len(base))
    if not isinstance(base, Dataset) or base._overridden:
        raise TypeError(
            "ultralytics_trainer takes a pack's path, a reader.Dataset, a split or a Mixture, "
            f"not a {type(base).__name__}"
        )
    if base.augment or base.transform:
        raise PackError(
            "Ultralytics' own arguments, such as mosaic= and fliplr=, choose the augmentation; "
            "make the Dataset without augment= and transform="
        )
    fields = base.pack.fields
    if missing := [name for name in _FIELDS if name not in fields]:
        raise PackError(
            f"{base.pack.path} has no {missing[0]!r}; Ultralytics needs a pack that was built "
            "from a coco, yolo, voc or labelme source"
        )
    stored = Dataset(base.pack, [*_FIELDS, *fields.keys() & {"iscrowd"}], normalize=False)
    if len(stored) and (dtype := stored[0]["image"].dtype) != torch.uint8:
        raise PackError(f"Ultralytics takes 8-bit pictures, and {base.pack.path} holds {dtype}")
    return stored


class YoloDataset:
    """What Ultralytics asks of a dataset. `numbers` has the class of each label that is kept."""

    def __init__(
        self, stored: Any, numbers: Mapping[int, int], steps: Sequence[Augment],
        closing_steps: Sequence[Augment],
    ) -> None:  # fmt: skip
        self.samples = stored.augmented(steps)
        self._numbers, self._closing_steps = numbers, closing_steps

    def __len__(self) -> int:
        return len(self.samples)

    def close_mosaic(self, hyp: object = None) -> None:
        self.samples = self.samples.augmented(self._closing_steps)

    @cached
    def im_files(self) -> list[str]:
        return list(self.samples.column("path"))

    @cached
    def labels(self) -> list[dict[str, Array]]:
        """Each source picture's instances, for plots, class weights and the limit on detections."""
        column, found = self.samples.column, []
        crowds = column("iscrowd") if "iscrowd" in self.samples.fields else [None] * len(self)
        names = "labels", "boxes", "resize_offset", "resize_scale", "original_size"
        for crowd, labels, boxes, offset, scale, size in zip(
            crowds, *map(column, names), strict=True
        ):
            kept, classes = self._classes(labels, crowd)
            corners = (boxes[kept].reshape(-1, 2, 2) - offset) / scale
            found.append({"cls": classes, "bboxes": _as_shares(corners, size)})
        return found

    def converted(self, batch: Batch) -> Batch:
        """All instances of the batch go into one table, with their sample in `batch_idx`."""
        labels, crowd = batch["labels"], batch.get("iscrowd")
        kept, classes = self._classes(
            labels.values.numpy(), None if crowd is None else crowd.values.numpy()
        )
        corners = batch["boxes"].values.numpy().reshape(-1, 2, 2)[kept]
        owners = np.repeat(np.arange(len(labels), dtype=np.float32), labels.shapes[:, 0])
        placed = zip(batch["resize_scale"].tolist(), batch["resize_offset"].tolist(), strict=True)
        return {
            "img": batch["image"],
            "cls": torch.from_numpy(classes),
            "bboxes": torch.from_numpy(_as_shares(corners, batch["image"].shape[-2:])),
            "batch_idx": torch.from_numpy(owners[kept]),
            "im_file": batch["path"],
            "ori_shape": [tuple(size) for size in batch["original_size"].tolist()],
            "ratio_pad": [((y, x), tuple(offset)) for (x, y), offset in placed],
        }

    def _classes(self, labels: Array, crowd: Array | None) -> tuple[Array, Array]:
        """Which instances are kept, and their classes as (N, 1). Ultralytics knows no crowds."""
        classes = np.array([self._numbers.get(n, -1) for n in labels.tolist()], np.float32)
        kept = classes >= 0
        if crowd is not None:
            kept &= crowd == 0
        return kept, classes[kept, None]


def _as_shares(corners: Array, size: Sequence[int]) -> Array:
    """From (N, 2, 2) corners to centres and sides, as shares of a (height, width)."""
    boxes = np.concatenate([corners.mean(axis=1), corners[:, 1] - corners[:, 0]], axis=1)
    return (boxes / np.tile([size[1], size[0]], 2)).astype(np.float32)


class _Places(list[int]):
    """Ultralytics asks a loader's `sampler` for its length, and a validator's for its indices."""

    def set_epoch(self, epoch: int) -> None:
        """The loader asks for the epoch itself, since only several ranks are told it."""


class YoloLoader:
    """What Ultralytics asks of a loader. `epoch` gives the trainer's; without it, it validates."""

    def __init__(
        self, dataset: YoloDataset, batch_size: int, threads: int, *,
        epoch: Callable[[], int] | None = None, seed: int = 0, drop_last: bool = False,
        rank: int = 0, world_size: int = 1,
    ) -> None:  # fmt: skip
        self.dataset, self.batch_size, self.num_workers = dataset, batch_size, threads
        self.drop_last, self._epoch, self._seed = drop_last, epoch, seed
        self._ranks = rank, world_size
        self.sampler = _Places(range(rank, len(dataset), world_size))
        self.reset()

    def reset(self) -> None:
        """Take up the dataset's steps anew."""
        self._loader = Loader(
            self.dataset.samples,
            self.batch_size,
            shuffle=bool(self._epoch),
            sampler=None if self._epoch else self.sampler,
            seed=self._seed,
            drop_last=self.drop_last,
            threads=self.num_workers,
            rank=self._ranks[0],
            world_size=self._ranks[1],
        )

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        """It must stay a generator: Ultralytics calls it before it closes the mosaic."""
        if self._epoch:
            self._loader.set_epoch(self._epoch())
        yield from map(self.dataset.converted, self._loader)
