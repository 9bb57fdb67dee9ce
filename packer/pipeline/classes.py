"""Which field a pack's classes belong to, and what becomes of them under new labels."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from packer import text
from packer.pipeline.column_values import NewColumn
from packer.sources.paths.listing import composed
from reader.format.manifest import NO_LABEL, Field, Manifest

_LABEL = Field("label", "int64")


class LabelledColumn(NamedTuple):
    column: NewColumn
    classes: dict[int, str]
    counts: dict[int, int]


def classes_owner(manifest: Manifest) -> str | None:
    """The first field of kind label; else a vector named `label`; else a mask."""
    fields = manifest.fields
    names = [name for name, field in fields.items() if field.kind == "label"]
    if manifest.classes:
        names += ["label"] * ("label" in fields and len(fields["label"].shape) == 1)
        names += [name for name, field in fields.items() if field.kind == "mask"]
    return next(iter(names), None)


def present(vectors: np.ndarray) -> np.ndarray:
    """The classes that label vectors stand for: those from 0.5 up, and the largest if above 0."""
    return (vectors >= 0.5) | ((vectors > 0) & (vectors == vectors.max(axis=-1, keepdims=True)))


def labelled(column: NewColumn, classes: dict[int, str]) -> LabelledColumn:
    """Whole numbers and names are labels, a vector has a number for each class, and a float is a
    score with no classes. Raises `ValueError`."""
    field, values = column
    if field.per_instance:
        return _counted(column, np.concatenate(values), classes)
    if field.kind == "text" and not field.shape:
        known = {name: label for label, name in reversed(classes.items())}
        names = {name: composed(name) for name in set(values)}
        new = sorted(set(names.values()) - known.keys())
        spelt = {name.casefold(): name for name in known} | {str(n): classes[n] for n in classes}
        for name in new:
            if not name.strip():
                raise ValueError("a name is empty; give every sample a class")
            if twin := spelt.get(name.strip().casefold()):
                advice = "write its name as the pack does, or its label as a number"
                raise ValueError(f"{name!r} would be a new class beside {twin!r}; {advice}")
        added = dict(enumerate(new, max(classes, default=-1) + 1))
        known |= {name: label for label, name in added.items()}
        labels = np.array([known[names[name]] for name in values], np.int64)
        return _counted(NewColumn(_LABEL, labels), labels, classes | added)
    if not isinstance(values, np.ndarray) or values.ndim > 2:
        raise ValueError("a label is a whole number, a name, a score, or a number for each class")
    if values.ndim == 2:
        if classes and sorted(classes) != list(range(values.shape[1])):
            wanted = f"the pack has the classes {text.some(sorted(classes))}"
            raise ValueError(f"each value has {values.shape[1]} numbers, but {wanted}")
        if classes and not ((values >= 0) & (values <= 1)).all():
            raise ValueError("each class's number lies in 0..1; take the softmax of logits first")
        vectors = NewColumn(Field("array", "float32", field.shape), values.astype(np.float32))
        return LabelledColumn(vectors, classes, class_counts(vectors, classes))
    if values.dtype.kind == "f":
        if classes and (values == np.rint(values)).all():
            raise ValueError("these floats look like labels; give them as whole numbers")
        return LabelledColumn(column, {}, {})
    labels = values.astype(np.int64)
    if (labels != values).any():
        raise ValueError("a label must fit int64")
    return _counted(NewColumn(_LABEL, labels), labels, classes)


def _counted(column: NewColumn, labels: np.ndarray, classes: dict[int, str]) -> LabelledColumn:
    unknown = [n for n in np.unique(labels).tolist() if n not in classes and n != NO_LABEL]
    if unknown and any(name != str(label) for label, name in classes.items()):
        raise ValueError(
            f"the pack has no class {text.some(unknown)}; use the labels of its classes, give "
            "names in place of numbers, or give the column another name"
        )
    classes = dict(sorted((classes | {label: str(label) for label in unknown}).items()))
    return LabelledColumn(column, classes, class_counts(column, classes))


def class_counts(column: NewColumn, classes: dict[int, str]) -> dict[int, int]:
    values = np.concatenate(column.values) if column.field.per_instance else column.values
    labels = np.nonzero(present(values))[1] if classes and values.ndim == 2 else values
    counts = Counter(labels.tolist() if classes else ())
    return {label: counts[label] for label in classes}
