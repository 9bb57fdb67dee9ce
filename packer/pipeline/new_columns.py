"""What new columns make of a manifest: its fields, classes and findings."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import msgspec
import numpy as np

from packer.geometry.placement import ROUNDING
from packer.pipeline.classes import LabelledColumn, classes_owner, labelled
from packer.pipeline.column_tables import MARK_CODES, instance_counts
from packer.pipeline.column_values import NewColumn, as_instances, column_of
from packer.pipeline.lint import LABEL_CODES
from packer.pipeline.provenance import ADDED, added_columns
from reader.errors import PackError
from reader.format.columns import index_columns
from reader.format.geometry import GEOMETRY_FIELDS
from reader.format.manifest import VOLUME_GEOMETRY, Finding, Manifest
from reader.store.store import Store

# Findings about how labels were given, about the classes' names, and about boxes as they were read.
_OF_LABELS = (
    "outside_classes", "splits_as_classes", "class_nested", "class_folder_empty", "classes_differ",
    "numbers_reordered",
)  # fmt: skip
_OF_NAMES = (
    "numbers_ranked", "class_twins", "class_combined", "class_placeholder", "class_name_repeated",
    "category_undeclared",
)  # fmt: skip
_OF_BOXES = ("box_derived", "box_clipped", "box_off_mask", "boxes_as_corners", "annotation_unread")


def with_columns(
    store: Store, given: Mapping[str, object]
) -> tuple[Manifest, dict[str, NewColumn]]:
    """The columns, checked and in their stored form, and the manifest that describes them."""
    manifest, columns = store.manifest, {}
    owner, labels = classes_owner(manifest), None
    for name, values in given.items():
        with _about(name):
            check_name(name, manifest)
            old, column = manifest.fields.get(name), column_of(values, len(store))
            if (old and old.per_instance) or _fits_instances(store, column, values):
                column = as_instances(column, old if old and old.per_instance else None)
            if name == (owner or "label"):
                labels = labelled(column, manifest.classes)
                column = labels.column
            elif name == "label" and not old:
                raise ValueError(f"the pack's classes are those of {owner}; choose another name")
            elif old and old.kind == "label" and not old.per_instance:
                column = labelled(column, {}).column
            if column.field.kind == "boxes":
                _check_inside(store, column.values)
            columns[name] = column
    _check_instances(store, columns)
    return described(manifest, columns, labels), columns


def described(
    manifest: Manifest, columns: Mapping[str, NewColumn], labels: LabelledColumn | None
) -> Manifest:
    """It still names the old tables, and lacks the findings that `write_columns` makes anew."""
    stale = {*LABEL_CODES, *MARK_CODES.values()}
    if labels:
        stale.update(_OF_LABELS, () if labels.classes else _OF_NAMES)
    if any(column.field.kind == "boxes" for column in columns.values()):
        stale.update(_OF_BOXES)
    findings = (_without(f, columns) for f in manifest.findings if f.code not in stale)
    return msgspec.structs.replace(
        manifest,
        fields=manifest.fields | {name: column.field for name, column in columns.items()},
        classes=labels.classes if labels else manifest.classes,
        class_counts=labels.counts if labels else manifest.class_counts,
        settings=manifest.settings | {ADDED: sorted({*added_columns(manifest), *columns})},
        findings=[finding for finding in findings if finding.count],
    )


@contextmanager
def _about(name: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise PackError(f"column {name!r}: {error}") from None


def check_name(name: object, manifest: Manifest) -> None:
    if not (isinstance(name, str) and name.isprintable() and name) or name.endswith(".shape"):
        raise ValueError("that cannot be the name of a field")
    fields = manifest.fields
    if name in fields and (fields[name].has_pixels or fields[name].kind == "instance_masks"):
        raise ValueError("it holds pixels, which cannot be replaced; choose another name")
    needed = {*GEOMETRY_FIELDS, "resize_shear", *index_columns(manifest.stored_fields)}
    for field_name, field in fields.items():
        needed.update(field.scaled_by(field_name), VOLUME_GEOMETRY if field.is_volume else ())
    if name in needed:
        raise ValueError("a reader needs that name to place or scale pictures; choose another")


def _fits_instances(store: Store, column: NewColumn, given: object) -> bool:
    """Whether it is a list whose values are each as long as their sample has instances."""
    name = next((name for name, field in store.fields.items() if field.per_instance), None)
    shape = column.field.shape
    if name is None or not shape or None in shape[1:]:
        return False
    listed = shape[0] is None or isinstance(given, list | tuple)
    return listed and np.array_equal([*map(len, column.values)], instance_counts(store))


def _check_inside(store: Store, boxes: list[np.ndarray]) -> None:
    sizes = store.picture_column(str(store.manifest.grid), "extent")[:, :1:-1]
    counts, every = [*map(len, boxes)], np.concatenate(boxes)
    beyond = (every[:, :2] < -ROUNDING) | (every[:, 2:] > sizes.repeat(counts, axis=0) + ROUNDING)
    for row in np.repeat(np.arange(len(boxes)), counts)[beyond.any(axis=1)][:1].tolist():
        raise ValueError(
            f"sample {row}: a box reaches outside its {sizes[row, 1]}x{sizes[row, 0]} picture; "
            "give boxes in the stored picture's pixels, and clip them to it"
        )


def _check_instances(store: Store, columns: Mapping[str, NewColumn]) -> None:
    new = {
        n: [*map(len, column.values)] for n, column in columns.items() if column.field.per_instance
    }
    if not new:
        return
    kept = [n for n, field in store.fields.items() if field.per_instance and n not in columns]
    other = next(iter([*kept, *new]))
    counts = instance_counts(store) if kept else np.array(new[other])
    for name, lengths in new.items():
        for row in np.flatnonzero(counts != lengths)[:1].tolist():
            raise PackError(
                f"column {name!r}: sample {row} has {lengths[row]} value(s), but {counts[row]} in "
                f"{other}; give one for each instance, or give the column another name"
            )


def _without(finding: Finding, names: Collection[str]) -> Finding:
    """Some findings have an example for each column, which starts with its name."""
    if finding.code not in ("column_gaps", "array_as_is"):
        return finding
    starts = tuple(f"{name}: " for name in names)
    left = [example for example in finding.examples if not example.startswith(starts)]
    count = finding.count - len(finding.examples) + len(left)
    return msgspec.structs.replace(finding, count=count, examples=left)
