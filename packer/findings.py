"""Findings: what a build noticed in the data, and what it did about it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from packer import text
from reader.format.manifest import Finding


class FindingKind(NamedTuple):
    level: Literal["warning", "note"]  # a warning fails `packer build --strict`
    found: str
    action: str  # what the build did about it


_warning, _note = partial(FindingKind, "warning"), partial(FindingKind, "note")

# A manifest lists its findings in this order.
CODES = {
    "file_skipped": _warning("files that cannot be read or matched", "their samples were left out"),
    "file_ignored": _note("files that are not pictures", "left out"),
    "file_unlisted": _warning("pictures that the label table does not list", "left out"),
    "outside_classes": _warning("pictures in no class folder", 'given the class "."'),
    "dicom_left_out": _note("DICOM directories, reports and localizers", "left out"),
    "slice_gap": _warning("gaps between slices", "kept in order"),
    "slice_repeated": _warning("slices at the position of the one before", "each was kept"),
    "slice_unplaced": _warning("series with no slice positions", "ordered by InstanceNumber"),
    "monochrome1": _note("MONOCHROME1 pictures, in which low is bright", "values are unchanged"),
    "volume_assumed": _warning("npy files of shape (3 or 4, H, W)", "read as slices, not channels"),
    "exr_window": _note("EXR files whose windows differ", "placed on the display window"),
    "pair_misaligned": _warning("pairs whose slice positions or affines differ", "kept"),
    "found_by_name": _note("images that are not at their file_name", "found by their base name"),
    "jpeg_irregular": _warning("JPEG files with irregular headers", "decoded as usual"),
    "exif_applied": _note("pictures with an EXIF orientation", "turned upright"),
    "exif_matched": _warning("images annotated in their EXIF orientation", "turned upright"),
    "exif_ignored": _warning("images annotated without their EXIF orientation", "kept as stored"),
    "frames_ignored": _warning("files with further frames or pages", "only the first were kept"),
    "channels_decided": _warning("a few colour files among gray ones", "all are stored as RGB"),
    "dtype_widened": _warning("8-bit files among 16-bit ones", "multiplied by 257"),
    "dtype_mixed": _warning("integer files among float ones", "converted with no scaling"),
    "nonfinite_replaced": _note("pictures with NaN or Inf", "replaced as the recipe says"),
    "nonfinite_kept": _note("pictures with NaN or Inf", "kept as the recipe says"),
    "log_undefined": _warning(
        "log1p fields with values of -1 or less", "those read as NaN or -Inf"
    ),
    "imagenet_range": _warning(
        "imagenet fields with values far outside 0..1", "normalized as asked"
    ),
    "palette_as_image": _warning("fields of palette files without kind: mask", "stored as colours"),
    "array_as_is": _warning(
        "arrays of their picture's size with no kind", "never resized or cropped"
    ),
    "splits_as_classes": _note("class names that start with a split", "each is its own class"),
    "like_differs": _warning("fields normalized otherwise than in the like pack", "kept"),
    "annotation_orphan": _warning("annotations of no listed image", "left out"),
    "annotation_id_repeated": _warning("annotation ids used more than once", "each was kept"),
    "annotation_invalid": _warning("annotations with an unusable value", "that value was left out"),
    "category_undeclared": _warning("categories that are used but not listed", "named by their id"),
    "class_name_repeated": _note("names that several classes share", "each keeps its label"),
    "box_derived": _warning("annotations with no usable box", "boxed by their mask or keypoints"),
    "box_clipped": _warning("boxes that reach outside their image", "clipped"),
    "instance_dropped": _warning(
        "instances whose box has no area", "left out of every instance field"
    ),
    "instance_cropped": _note("instances outside the resize's crop", "left out"),
    "ring_dropped": _warning("polygon rings of under three points", "left out; the rest stays"),
    "mask_invalid": _warning("unusable polygons or RLE", "left out of the mask; the box stays"),
    "mask_missing": _warning(
        "instances with no mask among others that have one", "the mask is empty"
    ),
    "box_off_mask": _warning("boxes that contradict their masks", "both were kept"),
    "blank": _note("pictures of one colour", "kept"),
    "duplicate": _note("samples with the same pixels as an earlier one", "kept"),
    "label_conflict": _warning("pictures that also stand under another label", "kept"),
    "class_empty": _note("classes with no sample", "they keep their labels"),
    "class_rare": _note("classes with under five samples or instances", "kept"),
    "pair_identical": _warning("samples with two identical members", "kept"),
    "pair_scaled": _note("pairs with one member a whole multiple of the other's size", "kept"),
    "pair_unequal": _warning("pairs whose members differ in size", "kept"),
    "leak": _warning("samples that the like pack holds too", "kept"),
    "mask_empty": _warning("masks with no pixel at the stored size", "kept"),
}
_KEPT = 100
_KEPT_SKIPS = 10_000


class Note(Protocol):
    def __call__(self, code: str, detail: str = "") -> None: ...


def ignore(code: str, detail: str = "") -> None:
    """A `Note` for where findings are of no interest."""


class Example(NamedTuple):
    row: int  # -1 if it belongs to no sample
    detail: str


class Findings(Struct):
    """Counts by code, with the first examples."""

    counts: dict[str, int] = {}
    examples: dict[str, list[Example]] = {}

    def add(self, code: str, detail: str = "", row: int = -1) -> None:
        self.counts[code] = self.counts.get(code, 0) + 1
        examples = self.examples.setdefault(code, [])
        if len(examples) < (_KEPT_SKIPS if code == "file_skipped" else _KEPT):
            examples.append(Example(row, text.storable(detail)[:500]))

    def add_rows(self, code: str, chosen: Any, detail: Callable[[int], str] | None = None) -> None:
        """Add each row at which an array is true."""
        rows = chosen.nonzero()[0]
        for row in rows[:_KEPT].tolist():
            self.add(code, detail(row) if detail else "", row)
        if len(rows):
            self.counts[code] += max(len(rows) - _KEPT, 0)

    def about(self, row: int) -> Note:
        return lambda code, detail="": self.add(code, detail, row)

    def merge(self, other: "Findings", rows: Sequence[int] | Callable[[int], int]) -> None:
        """Take over findings whose row r is row `rows[r]` here."""
        moved = rows if callable(rows) else rows.__getitem__
        for code, examples in other.examples.items():
            for row, detail in examples:
                self.add(code, detail, moved(row) if row >= 0 else -1)
            self.counts[code] += other.counts[code] - len(examples)

    def merge_by_name(self, other: "Findings", name_of: Callable[[int], str]) -> None:
        """Take over findings whose rows are no samples here, with each row's name as detail."""
        named = {
            code: [Example(-1, f"{name_of(row)}: {detail}") for row, detail in examples]
            for code, examples in other.examples.items()
        }
        self.merge(Findings(other.counts, named), ())

    def listed(self, name_of: Callable[[int], str]) -> list[Finding]:
        found = []
        for code in (code for code in CODES if code in self.counts):
            level, message, action = CODES[code]
            pairs = self.examples[code]
            examples = [
                ": ".join(filter(None, [name_of(row) if row >= 0 else "", d])) for row, d in pairs
            ]
            samples = sorted({row for row, _ in pairs if row >= 0})
            found.append(
                Finding(code, level, self.counts[code], message, action, examples, samples)
            )
        return found
