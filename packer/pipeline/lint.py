"""Findings that need the whole pack: duplicates, leaks, thin classes and unsuitable ranges."""

import itertools
from collections.abc import Mapping

import numpy as np

from packer.findings import Findings
from packer.pipeline.identities import image_fields, name_of, with_findings
from packer.pipeline.mask_lint import check_stored
from packer.pipeline.series import video_numbers
from packer.planning.field_plan import FieldPlan
from packer.planning.normalization import IMAGENET
from reader.format.manifest import Field, Manifest
from reader.store.store import Store

RARE = 5  # a class with fewer samples or instances is rare
_LEVELS, _WHOLE_LEVELS = 256, 16  # fewer are coarse
LABEL_CODES = ("label_conflict", "class_empty", "class_rare")


def with_lint_findings(
    store: Store, plans: Mapping[str, FieldPlan], like: Store | None
) -> Manifest:
    """The manifest of a pack that is not yet published, with these findings added."""
    manifest, findings = store.manifest, Findings()
    _classes(manifest, findings)
    rounded = any(finding.code == "dtype_rounded" for finding in manifest.findings)
    for name, plan in plans.items():
        check_normalization(name, manifest.fields[name], findings)
        from_floats = plan.rounds or plan.volume
        check_precision(name, manifest.fields[name], rounded and from_floats, findings)
        if plan.kind == "mask":
            check_stored(store, name, plan, findings)
    if images := image_fields(store):
        filled = ~store.blank()  # slices of air are alike without being copies
        _duplicates(store, findings)
        for first, second in itertools.combinations(images, 2):
            same = store.picture_column(first, "source") == store.picture_column(second, "source")
            findings.add_rows("pair_identical", same & filled)
        if like and image_fields(like):
            shared = _shared(store, like, "source") | _shared(store, like, "hash")
            findings.add_rows("leak", shared & filled)
    return with_findings(manifest, findings, store)


def with_label_findings(store: Store) -> Manifest:
    """The same for the findings in `LABEL_CODES` alone, which read no pixel file."""
    manifest, findings = store.manifest, Findings()
    _classes(manifest, findings)
    if image_fields(store):
        _duplicates(store, findings)
    findings.counts.pop("duplicate", None)
    return with_findings(manifest, findings, store)


def _shared(store: Store, like: Store, column: str) -> np.ndarray:
    theirs = np.concatenate([like.picture_column(name, column) for name in image_fields(like)])
    ours = (store.picture_column(name, column) for name in image_fields(store))
    # NumPy 2.0's other method overflows on a single uint64.
    return np.any([np.isin(hashes, theirs, kind="sort") for hashes in ours], axis=0)


def first_copies(store: Store) -> np.ndarray:
    """For each sample, the first with its pictures. A blank one is no copy, and gets itself."""
    _, firsts, groups = np.unique(store.identities(), return_index=True, return_inverse=True)
    return np.where(store.blank(), np.arange(len(store)), firsts[groups])


def repeated(store: Store, first: np.ndarray) -> np.ndarray:
    """Which samples copy an earlier one. The frames of one video do not copy each other.

    Equal frames are a still scene, and after compression they need not be neighbours. Two equal
    slices are a file that is there twice.
    """
    later: np.ndarray = first != np.arange(len(store))
    if not later.any() or (series := video_numbers(store)) is None:
        return later
    return np.asarray(later & ((series != series[first]) | (series < 0)))


def conflicting(store: Store, first: np.ndarray) -> np.ndarray:
    """Which samples have another label than their first copy."""
    label = store.first_of("label")
    if not label or store.fields[label].shape:
        return np.zeros(len(store), bool)
    labels = store.column(label)
    return np.asarray((labels != labels[first]) & (first != np.arange(len(store))))


def _duplicates(store: Store, findings: Findings) -> None:
    first, label = first_copies(store), str(store.first_of("label"))

    def same(row: int) -> str:
        return f"same as {name_of(store, first[row])}"

    def conflict(row: int) -> str:
        this, other = (store.manifest.classes.get(store.value(label, i)) for i in (row, first[row]))
        return f"{this}, but {name_of(store, first[row])} is {other}"

    findings.add_rows("duplicate", repeated(store, first), same)
    findings.add_rows("label_conflict", conflicting(store, first), conflict)


def _classes(manifest: Manifest, findings: Findings) -> None:
    for label, count in manifest.class_counts.items():
        if count < RARE:
            name = manifest.classes[label]
            findings.add(
                "class_rare" if count else "class_empty", f"{name}: {count}" if count else name
            )


def check_precision(name: str, field: Field, rounded: bool, findings: Findings) -> None:
    """`rounded` says that fractions were rounded to the field's dtype."""
    if not (seen := field.statistics) or field.kind == "mask":
        return
    span, detail = seen.max - seen.min, f"{name}: {seen.min:g} to {seen.max:g}"
    if rounded and "int" in field.dtype and span < _WHOLE_LEVELS:
        findings.add("dtype_coarse", detail)
    if not field.normalize and field.storage == "float16" and field.dtype != "float16":
        step = float(np.spacing(np.float16(max(seen.max, -seen.min))))
        exact = "int" in field.dtype and step <= 1
        if not exact and 0 < span < _LEVELS * step:
            findings.add("float16_coarse", detail)


def check_normalization(name: str, field: Field, findings: Findings) -> None:
    how, seen, words = field.normalize, field.statistics, {"field": name}
    if not (how and seen):
        return
    if how.method == "log1p" and seen.min <= -1:
        findings.add("log_undefined", f"{name}: down to {seen.min:g}", words=words)
    if how.mean == IMAGENET[0] and max(seen.max, -seen.min) > 1.5 * how.divisor:
        findings.add("imagenet_range", f"{name}: {seen.min:g} to {seen.max:g}", words=words)
