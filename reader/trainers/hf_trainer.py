"""`prepare_trainer`: lets Hugging Face's `Trainer` read our datasets. It is never imported."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from reader.batches.collation import Batch, collate
from reader.datasets.routes import parts_of
from reader.errors import PackError
from reader.format.manifest import NO_LABEL
from reader.ragged import Ragged

Trainer = TypeVar("Trainer")
_OWN_COLLATOR = "give the Trainer a data_collator of your own that starts with reader.collate"


def prepare_trainer(trainer: Trainer) -> Trainer:
    """Changes a Hugging Face `trainer` so that it reads our datasets, and returns it.

    Each batch is read as a whole. `image` becomes `pixel_values`, and `label` or `mask` becomes
    `labels`. After `MixUp` or `CutMix`, the loss is cross entropy. A `data_collator` or a
    `compute_loss_func` of your own is kept.
    """
    given: Any = trainer
    if isinstance(given, type) or not hasattr(given, "compute_loss_func"):
        raise TypeError(
            f"prepare_trainer takes a Trainer(...) of transformers 4.46 or later, not {trainer!r}"
        )
    given.args.remove_unused_columns = False
    if _is_stock(given.data_collator):
        given.data_collator = _Collator(_inputs_of(given.model) | {*given.label_names})
    if given.compute_loss_func is None and _has_soft_labels(given.train_dataset):
        given.compute_loss_func = _CrossEntropy(given.args.label_smoothing_factor)
        given.label_smoother = None
    return trainer


def _is_stock(collator: object) -> bool:
    name = getattr(collator, "__name__", type(collator).__name__)
    return collator is collate or name in ("default_data_collator", "DefaultDataCollator")


def _inputs_of(model: Any) -> frozenset[str]:
    """Under a wrapper of PEFT's or of torch.compile, those of the model inside."""
    model = getattr(model, "_orig_mod", model)
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    return frozenset(inspect.signature(model.forward).parameters)


def _has_soft_labels(dataset: Any) -> bool:
    """Whether steps mix classes. The models would take their shares for a multi-label task."""
    return any(
        part._mixed and field.kind == "label" and not field.shape
        for part in parts_of(dataset)
        for field in part._returned.values()
    )


@dataclass(frozen=True)
class _Collator:
    inputs: frozenset[str]  # the arguments of the model

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> Batch:
        batch = collate(samples)
        self._rename(batch, "pixel_values", "image")
        self._rename(batch, "labels", "label", "mask")
        for name in batch.keys() - self.inputs:
            del batch[name]
        pixels = batch.get("pixel_values")
        if isinstance(pixels, Ragged):
            raise PackError("the Trainer needs pictures of one size; end augment= with a crop")
        if isinstance(pixels, torch.Tensor) and not pixels.is_floating_point():
            raise PackError(
                f"the model would get {pixels.dtype} pixels; give the Dataset normalize={{'mean': "
                "processor.image_mean, 'std': processor.image_std}"
            )
        if ragged := [name for name, value in batch.items() if isinstance(value, Ragged)]:
            raise PackError(f"{ragged[0]!r} differs in length between samples; {_OWN_COLLATOR}")
        return batch

    def _rename(self, batch: Batch, theirs: str, *ours: str) -> None:
        found = [name for name in ours if name in batch and name not in self.inputs]
        if theirs not in batch and len(found) > 1:
            raise PackError(f"{' and '.join(found)} could both be {theirs}; choose with fields=")
        if theirs not in batch and found:
            batch[theirs] = batch.pop(found[0])


@dataclass(frozen=True)
class _CrossEntropy:
    """For shares of classes, and for the plain labels of evaluation."""

    smoothing: float

    def __call__(
        self, outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """The Trainer counts the numbers in `labels`, over all batches of one optimizer step."""
        logits = outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]
        total = torch.nn.functional.cross_entropy(
            logits.float(), labels, reduction="sum", label_smoothing=self.smoothing
        )
        count = (labels != NO_LABEL).sum() if num_items_in_batch is None else num_items_in_batch
        return total * labels[0].numel() / count
