"""Takes the columns that `packer.add_columns` has set into a pack's next version."""

from functools import cached_property
from typing import NamedTuple, cast

import msgspec
import numpy as np

from packer import text
from packer.findings import Findings
from packer.output.folder import Output
from packer.output.shard_files import readable
from packer.pipeline.classes import LabelledColumn, class_counts, classes_owner
from packer.pipeline.column_tables import (
    FROM_SOURCE,
    GAP,
    GIVEN,
    UNCHANGED,
    flat_values,
    instance_counts,
    marks_of,
    write_columns,
)
from packer.pipeline.column_values import NewColumn
from packer.pipeline.identities import name_of, with_findings
from packer.pipeline.matching import earlier_instances, earlier_samples
from packer.pipeline.new_columns import check_name, described
from packer.pipeline.provenance import added_columns
from reader.format import geometry
from reader.format.manifest import NO_LABEL, DType, Field, Manifest
from reader.store.store import Store

_EXACT = 2**53  # float64 holds all whole numbers up to this one


def with_earlier_columns(
    earlier: Store | None, manifest: Manifest, output: Output, same_order: bool = False
) -> Manifest:
    """`manifest` is not yet published. `same_order` says that it has just the earlier samples."""
    if earlier is None or not (added := added_columns(earlier.manifest)):
        return manifest
    new, whole, findings = output.unpublished(manifest), readable(earlier), Findings()
    if damaged := len(earlier) - len(whole):
        findings.add("added_lost", f"{text.some(added)} of {damaged:,} samples, in damaged files")
    if len(whole):
        samples = np.arange(len(new)) if same_order and not damaged else earlier_samples(whole, new)
        code = "added_lost" if _leaves_out(earlier.manifest, manifest) else "added_dropped"
        for row in np.setdiff1d(np.arange(len(whole)), samples).tolist():
            findings.add(code, name_of(whole, row))
        manifest = _Carrier(whole, new, samples, findings).written(output)
    return with_findings(manifest, findings, new)


def _leaves_out(earlier: Manifest, manifest: Manifest) -> bool:
    """Whether samples may have left for the recipe's sake, though their files are still there."""
    settings = manifest.settings
    return bool(settings.get("limit")) or settings.get("source") != earlier.settings.get("source")


class _Places(NamedTuple):
    """For each value of the new column: its sample, and its place in each flat array, or -1."""

    samples: np.ndarray
    earlier: np.ndarray
    source: np.ndarray


class _Carrier:
    def __init__(self, earlier: Store, new: Store, samples: np.ndarray, findings: Findings) -> None:
        self._earlier, self._new, self._samples, self._findings = earlier, new, samples, findings
        self._marks = marks_of(earlier)
        self._classes = new.manifest.classes

    def written(self, output: Output) -> Manifest:
        manifest, owner = self._new.manifest, classes_owner(self._earlier.manifest)
        columns, marks, labelled = {}, {}, None
        for name in (name for name in self._earlier.fields if name in self._marks):
            is_label = name == (owner or "label") and classes_owner(manifest) in (name, None)
            try:
                check_name(name, manifest)
                columns[name], marks[name] = self._column(name, is_label)
            except ValueError as error:
                self._findings.add("added_lost", f"{name}: {error}")
                continue
            if is_label:
                classes = self._classes if owner else {}
                labelled = LabelledColumn(
                    columns[name], classes, class_counts(columns[name], classes)
                )
        if not columns:
            return manifest
        manifest = described(manifest, columns, labelled)
        return write_columns(self._new, manifest, columns, marks, output, self._earlier)

    @cached_property
    def _instances(self) -> _Places:
        rows, counts = np.arange(len(self._new)), instance_counts(self._new)
        fields = self._new.fields
        if any(field.per_instance and name not in self._marks for name, field in fields.items()):
            earlier = earlier_instances(self._earlier, self._new, self._samples)
            return _Places(rows.repeat(counts), earlier, np.arange(len(earlier)))
        # Every field of the instances was replaced, so an earlier sample keeps those that it had.
        known, before = self._samples >= 0, instance_counts(self._earlier)
        kept = np.where(known, before[self._samples], counts)
        starts = np.where(
            known, (before.cumsum() - before)[self._samples], counts.cumsum() - counts
        )
        places = (starts - kept.cumsum() + kept).repeat(kept) + np.arange(kept.sum())
        known = known.repeat(kept)
        return _Places(rows.repeat(kept), np.where(known, places, -1), np.where(known, -1, places))

    def _column(self, name: str, is_label: bool) -> tuple[NewColumn, np.ndarray]:
        """Raises `ValueError` if it cannot be kept."""
        field, theirs, rows = self._earlier.fields[name], self._new.fields.get(name), len(self._new)
        each = np.arange(rows)
        places = self._instances if field.per_instance else _Places(each, self._samples, each)
        values = flat_values(self._earlier, name)
        alike = theirs and theirs.per_instance == field.per_instance
        source = flat_values(self._new, name) if alike else None
        marks = np.append(self._marks[name], np.uint8(GAP))[places.earlier]
        if is_label and self._earlier.manifest.classes:
            values, source = self._in_new_classes(values, source, places, marks)
        if source is None or not _fits(field, values, self._new.fields[name], source):
            source, places = values[:0], places._replace(source=np.full(len(marks), -1))

        has_source = places.source >= 0
        kept = (marks == GIVEN) | ((marks != GAP) & ~has_source)
        taken, gaps = ~kept & has_source, ~kept & ~has_source
        marks = np.select([kept, gaps, marks == UNCHANGED], [GIVEN, GAP, UNCHANGED], FROM_SOURCE)
        dtype = np.result_type(values, source)
        if gaps.any() and dtype.kind in "biu" and field.kind != "label":
            if values.size and max(int(values.max()), -int(values.min())) > _EXACT:
                raise ValueError(
                    "a gap needs floats, but its numbers are too large; add it as text"
                )
            dtype = np.promote_types(dtype, np.float32)
        column = np.empty((len(marks), *values.shape[1:]), dtype)
        column[kept], column[taken] = values[places.earlier[kept]], source[places.source[taken]]
        if gaps.any():
            column[gaps] = _gap(field)
        if field.kind in ("boxes", "keypoints"):
            column[kept] = self._moved(column[kept], field, places.samples[kept])
        counts = np.bincount(places.samples, minlength=rows)
        return _shaped(field, column, counts), marks.astype(np.uint8)

    def _in_new_classes(
        self, values: np.ndarray, source: np.ndarray | None, places: _Places, marks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Labels follow their classes' names. Classes that only given labels have are kept."""
        before, classes = self._earlier.manifest.classes, dict(self._classes)
        by_name = {name: label for label, name in reversed(classes.items())}
        labels = {
            n: n if classes.get(n) == name else by_name.get(name) for n, name in before.items()
        }
        if source is not None and source.ndim == values.ndim == 1 and classes:
            # A class that was renamed is where its samples now are.
            same = (marks != GIVEN) & (places.earlier >= 0) & (places.source >= 0)
            pairs = values[places.earlier[same]].tolist(), source[places.source[same]].tolist()
            now, names = dict(zip(*pairs, strict=True)), set(before.values())
            renamed = {old: new for old, new in now.items() if classes[new] not in names}
            labels = {old: renamed.get(old) if new is None else new for old, new in labels.items()}
        given = values[places.earlier[marks == GIVEN]]
        used = set((given if values.ndim == 1 else np.flatnonzero(given.any(axis=0))).tolist())
        for old in (n for n, new in labels.items() if new is None and (n in used or not by_name)):
            labels[old] = new = max([*classes, *before]) + 1 if old in classes else old
            classes[new] = before[old]
        self._classes = dict(sorted(classes.items()))
        moves = {old: new for old, new in labels.items() if new is not None}
        if values.ndim == 1:
            return np.array([moves.get(n, NO_LABEL) for n in values.tolist()], np.int64), source
        width = max(classes) + 1
        vectors = np.zeros((len(values), width), values.dtype)
        vectors[:, list(moves.values())] = values[:, list(moves)]
        if source is None or not by_name:
            return vectors, None
        source = source[:, None] == np.arange(width) if source.ndim == 1 else source
        return vectors, np.pad(source, [(0, 0), (0, width - source.shape[1])]).astype(values.dtype)

    def _moved(self, values: np.ndarray, field: Field, rows: np.ndarray) -> np.ndarray:
        """Boxes or keypoints, from the earlier stored pixels into the new ones."""
        if not all("resize_scale" in store.fields for store in (self._earlier, self._new)):
            return values
        before, now = (
            geometry.matrix_of(store.column("resize_scale")[at], store.column("resize_offset")[at])
            for store, at in ((self._earlier, self._samples[rows]), (self._new, rows))
        )
        if np.array_equal(before, now):
            return values
        matrix, sizes = now @ np.linalg.inv(before), self._new.column("valid_size")[rows]
        if field.kind == "boxes":
            values, with_area = geometry.move_boxes(values, matrix, sizes)
            if not with_area.all():
                raise ValueError("the new resize crops a given box away")
            return values
        points = geometry.move_points(values[..., :2], matrix)
        shown = (values[..., 2] > 0) & ((points >= 0) & (points <= sizes[:, None, ::-1])).all(-1)
        return np.concatenate([points, values[..., 2:]], axis=-1) * shown[..., None]


def _fits(field: Field, values: np.ndarray, theirs: Field, source: np.ndarray) -> bool:
    """Whether the source's values can stand among the given ones."""
    if values.dtype.hasobject or source.dtype.hasobject:
        return field == theirs
    return values.shape[1:] == source.shape[1:] and (field.kind == theirs.kind or values.ndim > 1)


def _gap(field: Field) -> np.ndarray | float:
    """Nothing that could pass for a value."""
    if field.kind == "text":
        return np.fromiter([[] if field.shape and not field.per_instance else ""], object)
    if field.storage == "flat" or (None in field.shape and not field.per_instance):
        return np.fromiter([np.zeros([side or 0 for side in field.shape], field.dtype)], object)
    return NO_LABEL if field.kind == "label" else np.nan


def _shaped(field: Field, values: np.ndarray, counts: np.ndarray) -> NewColumn:
    if not values.dtype.hasobject:
        dtype = cast(DType, values.dtype.name)
        shape = (None,) * field.per_instance + values.shape[1:]
        field = msgspec.structs.replace(field, dtype=dtype, shape=shape)
    if field.per_instance:
        parts = np.split(values, counts.cumsum()[:-1])
        return NewColumn(field, [list(part) if part.dtype.hasobject else part for part in parts])
    return NewColumn(field, list(values) if values.dtype.hasobject else values)
