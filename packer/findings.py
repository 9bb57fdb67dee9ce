"""Findings: what a build noticed in the data, and what it did about it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from packer import text
from reader.format.manifest import Finding

W: Literal["warning"] = "warning"
N: Literal["note"] = "note"

# code: (level, what was found, what was done). A warning fails `packer build --strict`.
CODES: dict[str, tuple[Literal["warning", "note"], str, str]] = {
    "file_skipped": (W, "files that cannot be read or matched", "their samples were left out"),
    "file_ignored": (N, "files that are not pictures", "left out"),
    "file_unlisted": (W, "pictures that the label table does not list", "left out"),
    "outside_classes": (W, "pictures in no class folder", 'given the class "."'),
    "dicom_left_out": (N, "DICOM directories, reports and localizers", "left out"),
    "slice_gap": (W, "gaps between slices", "kept in order"),
    "slice_repeated": (W, "slices at the position of the one before", "each was kept"),
    "slice_unplaced": (W, "series with no slice positions", "ordered by InstanceNumber"),
    "monochrome1": (N, "MONOCHROME1 pictures, in which low is bright", "values are unchanged"),
    "volume_assumed": (W, "npy files of shape (3 or 4, H, W)", "read as slices, not channels"),
    "exr_window": (N, "EXR files whose windows differ", "placed on the display window"),
    "pair_misaligned": (W, "pairs whose slice positions or affines differ", "kept"),
    "found_by_name": (N, "images that are not at their file_name", "found by their base name"),
    "jpeg_irregular": (W, "JPEG files with irregular headers", "decoded as usual"),
    "exif_applied": (N, "pictures with an EXIF orientation", "turned upright"),
    "exif_matched": (W, "images annotated in their EXIF orientation", "turned upright"),
    "exif_ignored": (W, "images annotated without their EXIF orientation", "kept as stored"),
    "frames_ignored": (W, "files with further frames or pages", "only the first were kept"),
    "channels_decided": (W, "a few colour files among gray ones", "all are stored as RGB"),
    "dtype_widened": (W, "8-bit files among 16-bit ones", "multiplied by 257"),
    "dtype_mixed": (W, "integer files among float ones", "converted with no scaling"),
    "nonfinite_replaced": (N, "pictures with NaN or Inf", "replaced as the recipe says"),
    "nonfinite_kept": (N, "pictures with NaN or Inf", "kept as the recipe says"),
    "log_undefined": (W, "log1p fields with values of -1 or less", "those read as NaN or -Inf"),
    "imagenet_range": (W, "imagenet fields with values far outside 0..1", "normalized as asked"),
    "palette_as_image": (W, "fields of palette files without kind: mask", "stored as colours"),
    "array_as_is": (W, "arrays of their picture's size with no kind", "never resized or cropped"),
    "splits_as_classes": (N, "class names that start with a split", "each is its own class"),
    "like_differs": (W, "fields normalized otherwise than in the like pack", "kept"),
    "annotation_orphan": (W, "annotations of no listed image", "left out"),
    "annotation_id_repeated": (W, "annotation ids used more than once", "each was kept"),
    "annotation_invalid": (W, "annotations with an unusable value", "that value was left out"),
    "category_undeclared": (W, "categories that are used but not listed", "named by their id"),
    "class_name_repeated": (N, "names that several classes share", "each keeps its label"),
    "box_derived": (W, "annotations with no usable box", "boxed by their mask or keypoints"),
    "box_clipped": (W, "boxes that reach outside their image", "clipped"),
    "instance_dropped": (W, "instances whose box has no area", "left out of every instance field"),
    "instance_cropped": (N, "instances outside the resize's crop", "left out"),
    "ring_dropped": (W, "polygon rings of under three points", "left out; the rest stays"),
    "mask_invalid": (W, "unusable polygons or RLE", "left out of the mask; the box stays"),
    "mask_missing": (W, "instances with no mask among others that have one", "the mask is empty"),
    "box_off_mask": (W, "boxes that contradict their masks", "both were kept"),
    "blank": (N, "pictures of one colour", "kept"),
    "duplicate": (N, "samples with the same pixels as an earlier one", "kept"),
    "label_conflict": (W, "pictures that also stand under another label", "kept"),
    "class_empty": (N, "classes with no sample", "they keep their labels"),
    "class_rare": (N, "classes with under five samples or instances", "kept"),
    "pair_identical": (W, "samples with two identical members", "kept"),
    "pair_scaled": (N, "pairs with one member a whole multiple of the other's size", "kept"),
    "pair_unequal": (W, "pairs whose members differ in size", "kept"),
    "leak": (W, "samples that the like pack holds too", "kept"),
    "mask_empty": (W, "masks with no pixel at the stored size", "kept"),
}
_KEPT = 100
_KEPT_SKIPS = 10_000


class Note(Protocol):
    def __call__(self, code: str, detail: str = "") -> None: ...


def ignore(code: str, detail: str = "") -> None:
    """A `Note` for where findings are of no interest."""


class Findings(Struct):
    """Counts by code, with the first examples. A row of -1 belongs to no sample."""

    counts: dict[str, int] = {}
    examples: dict[str, list[tuple[int, str]]] = {}

    def add(self, code: str, detail: str = "", row: int = -1) -> None:
        self.counts[code] = self.counts.get(code, 0) + 1
        examples = self.examples.setdefault(code, [])
        if len(examples) < (_KEPT_SKIPS if code == "file_skipped" else _KEPT):
            examples.append((row, text.storable(detail)[:500]))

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
