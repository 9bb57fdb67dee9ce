"""`ultralytics_trainer`: Ultralytics' detection trainer, fed from packs. It is never imported."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reader.arguments import MapDataset
from reader.errors import PackError
from reader.loading.ranks import placement
from reader.trainers.yolo_batches import YoloDataset, YoloLoader, as_stored
from reader.trainers.yolo_steps import check_arguments, training_steps, validation_steps

Samples = str | os.PathLike[str] | MapDataset


def ultralytics_trainer(trainer: type, train: Samples, validation: Samples) -> type:
    """A subclass of `trainer`, Ultralytics' `DetectionTrainer`, for `model.train(trainer=...)`.

    `train` and `validation` are each a pack's path, a `Dataset`, a split or a `Mixture`, with any
    normalization and no steps: the arguments of `model.train` choose those. The model's classes
    are those of `train`, counted from 0 in the order of their labels. Crowds are left out.
    """
    if not (isinstance(trainer, type) and hasattr(trainer, "get_dataloader")):
        raise TypeError(f"ultralytics_trainer takes the class DetectionTrainer, not {trainer!r}")
    stored = {"train": as_stored(train), "val": as_stored(validation)}
    numbers = {
        split: _numbers(part.classes, stored["train"].classes) for split, part in stored.items()
    }
    return type(trainer.__name__, (_FromPacks, trainer), {"_stored": stored, "_numbers": numbers})


def _numbers(classes: Mapping[int, str], trained: Mapping[int, str]) -> dict[int, int]:
    """Each label's class in the model. Another pack may number the same names otherwise."""
    ranks = {label: rank for rank, label in enumerate(sorted(trained))}
    if classes == trained:
        return ranks
    named = {trained[label]: rank for label, rank in ranks.items()}
    if unknown := sorted({*classes.values()} - named.keys()):
        raise PackError(
            f"the validation samples have the class {unknown[0]!r}, and the training samples do "
            "not; build both with one list of classes"
        )
    return {label: named[name] for label, name in classes.items()}


class _FromPacks:
    """The methods by which a trainer gets its data."""

    _stored: Mapping[str, Any]
    _numbers: Mapping[str, Mapping[int, int]]
    args: Any
    data: dict[str, Any]
    save_dir: Path

    def get_dataset(self) -> dict[str, Any]:
        check_arguments(self.args)
        train = self._stored["train"]
        names = ["item"] if self.args.single_cls else [n for _, n in sorted(train.classes.items())]
        data = {"nc": len(names), "channels": train.fields["image"].channels}
        # The last validation reads a data file, and wants its folders to exist.
        empty = self.save_dir.resolve() / "read-from-a-pack"
        empty.mkdir(parents=True, exist_ok=True)
        file = empty.with_name("data.yaml")
        listed = data | {"names": names, "train": empty.name, "val": empty.name}
        file.write_text(json.dumps(listed, ensure_ascii=False), "utf-8")
        self.args.data = str(file)
        return data | {"names": dict(enumerate(names)), "train": "train", "val": "val"}

    def build_dataset(
        self, img_path: str, mode: str = "train", batch: object = None
    ) -> YoloDataset:
        args, chosen = self.args, self.args.classes
        chosen = [chosen] if isinstance(chosen, int) else chosen
        numbers = {
            label: 0 if args.single_cls else number
            for label, number in self._numbers[img_path].items()
            if chosen is None or number in chosen
        }
        steps = closing = validation_steps(args.imgsz)
        if mode == "train":
            steps, closing = (training_steps(args, self.data["channels"], j) for j in (True, False))
        return YoloDataset(self._stored[img_path], numbers, steps, closing)

    def get_dataloader(
        self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train"
    ) -> YoloLoader:
        """`rank` is -1 for one process, and otherwise counts only within a machine."""
        rank, world_size = (0, 1) if rank == -1 else placement(None, None)
        trains = mode == "train"
        return YoloLoader(
            self.build_dataset(dataset_path, mode),
            batch_size,
            self.args.workers,
            epoch=(lambda: getattr(self, "epoch", 0)) if trains else None,
            seed=self.args.seed,
            drop_last=trains and bool(self.args.compile),
            rank=rank,
            world_size=world_size,
        )
