"""Each row's instance as a COCO annotation, and the signs that the table is read wrongly."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import UNSET, structs

from packer.errors import Unreadable
from packer.geometry.placement import Size
from packer.recipe.instance_keys import TableInstances
from packer.recipe.table_keys import RunStarts, Table
from packer.sources.context import SourceContext
from packer.sources.instances import coco_json, review
from packer.sources.instances.annotation import draws, key_of, lacks_area, packed
from packer.sources.instances.box_formats import SizeSigns
from packer.sources.instances.coco_dialects import Dialect
from packer.sources.instances.coco_json import WrittenAnnotation
from packer.sources.source import SourcePicture
from packer.sources.tables import run_lengths, run_order
from packer.sources.tables.box_columns import is_empty
from packer.sources.tables.instance_classes import Classes
from packer.sources.tables.instance_fields import Further, RowImage, RowInstance
from packer.sources.tables.instance_rows import InstanceRows
from packer.sources.tables.rows import Cell

_WEIGHED = 300  # pictures
_OF_EACH = 32  # masks

Pictured = tuple[RowImage, SourcePicture]


class RowAnnotations:
    def __init__(
        self, table: InstanceRows, classes: Classes, further: Further, keys: Table,
        source: TableInstances, context: SourceContext,
    ) -> None:  # fmt: skip
        self._table, self._classes, self._further = table, classes, further
        self._keys, self._source, self._context = keys, source, context
        self._dialect = Dialect(source, (), context)
        self._starts: RunStarts = keys.rle_starts or "from_1"
        self._sizes = SizeSigns()
        self._boxes, self._picture_sized = 0, list[str]()
        self._in_columns = isinstance(keys.boxes, tuple) and source.box_format != "cxcywh"
        self._crowds_dropped = False
        self.has_masks = bool(table.rle)

    def fill(self, pictured: Sequence[Pictured]) -> list[Pictured]:
        """Gives each picture its instances. One that has a damaged instance is rejected."""
        if self._table.rle:
            self._weigh_runs(pictured, self._table.rows.columns[self._table.rle].cells)
        sound = [
            (one, picture) for one, picture in pictured if self._fill(one, _size(one, picture))
        ]
        findings = self._context.findings
        if 2 * len(self._picture_sized) > self._boxes:
            findings.add("boxes_picture_sized", self._picture_sized[0])
        else:
            self._dialect.finish()
        if example := self._sizes.doubt():
            findings.add("boxes_as_sizes", example)
        if self._crowds_dropped and not any(one.annotations for one, _ in sound):
            findings.add("crowd_only", self._table.rows.name)
        return sound

    def _weigh_runs(self, pictured: Sequence[Pictured], cells: list[Cell]) -> None:
        """Finds from some pictures' masks how starts count, and whether the order is right."""
        name, findings = (
            f"{self._table.rows.name}, column {self._table.rle!r}",
            self._context.findings,
        )
        masked = [one for one in pictured if any(self._table.filled[row] for row in one[0].rows)]
        written = []
        for image, picture in masked[:: len(masked) // _WEIGHED + 1]:
            for row in [row for row in image.rows if run_lengths.has_runs(cells[row])][:_OF_EACH]:
                with suppress(Unreadable):
                    written.append(
                        (run_lengths.pairs_in(cells[row]), picture, _size(image, picture))
                    )
        if not self._keys.rle_starts:
            starts = run_lengths.starts_of([(pairs, size) for pairs, _, size in written])
            if starts != "from_1":
                findings.add("runs_relative" if starts else "runs_unordered", name)
            self._starts = starts or "from_1"
        some = []
        for pairs, picture, size in written:
            with suppress(Unreadable):
                runs = run_lengths.runs_of(pairs, self._starts, size)
                some += [run_order.Mask(runs, picture, size)] if len(runs) else []
        order = run_order.by_shapes(some)
        if line := run_order.other_line(some):
            findings.add("runs_resized", f"{name}, which fits a side of about {line} pixels")
        elif order and order != (self._keys.rle_order or "columns"):
            findings.add("runs_crosswise", name, words={"order": order})
        elif not (order or self._keys.rle_order) and run_order.rows_fit_pictures(some):
            findings.add("runs_mirrored", name)

    def _fill(self, image: RowImage, size: Size) -> bool:
        table, further = self._table, self._further
        image.further = {name: some[image.rows[0]] for name, some in further.of_pictures.items()}
        for number, row in enumerate((row for row in image.rows if table.filled[row]), 1):
            if self._classes.keys[row] not in self._classes.labels:
                continue
            try:
                item = self._annotation(row, number, size)
            except Unreadable as error:
                self._context.reject(table.rows.places[row], f"column {table.rle!r}: {error}")
                return False
            if item and item.iscrowd and self._source.crowd == "drop":
                self._crowds_dropped = True
            elif item:
                self.has_masks |= draws(item)
                image.filled = image.filled or not lacks_area(item, size)
                image.plain &= review.is_plain(item, self._source)
                image.lacks_masks |= not draws(item)
                each = tuple(some[row] for some in further.of_instances.values())
                image.annotations.append(_packed(item, each))
        return True

    def _annotation(self, row: int, number: int, size: Size) -> WrittenAnnotation | None:
        table, place = self._table, self._table.rows.places[row]
        cells = ((key, table.rows.columns[name].cells[row]) for key, name in table.coco.items())
        given = {key: cell for key, cell in cells if not is_empty(cell)}
        item = coco_json.converted(given) if given else WrittenAnnotation()
        item.id = number if item.id is None else key_of(item.id)
        item.category_id = self._classes.keys[row]
        item.iscrowd = (item.iscrowd or 0) > 0  # Open Images has -1 for "unknown"
        if box := table.boxes[row]:
            item.bbox = [*box]
            self._weigh_box(box, size, place)
        if not self._dialect.rewrite(item, size, place):
            return None
        if table.rle and run_lengths.has_runs(cell := table.rows.columns[table.rle].cells[row]):
            runs = run_lengths.runs_of(run_lengths.pairs_in(cell), self._starts, size)
            if len(runs):
                order = self._keys.rle_order or "columns"
                item.segmentation, around, item.area = run_lengths.as_coco(runs, order, size)
                item.bbox = item.bbox or around
        return item if item.bbox or item.segmentation or item.unusable else None

    def _weigh_box(self, box: list[float], size: Size, place: str) -> None:
        self._boxes += 1
        if self._source.box_format == "xyxy":
            if self._keys.box_format is UNSET:
                self._sizes.add(place, box, size)
        elif self._in_columns and (box[3], box[2]) == size and any(box[:2]):
            self._picture_sized.append(f"{place}: {', '.join(f'{n:g}' for n in box)}")


def _packed(item: WrittenAnnotation, further: tuple[object, ...]) -> bytes:
    values: Any = *structs.astuple(item.plain()), further
    instance = RowInstance(*values)
    try:
        return packed(instance)
    except OverflowError:  # of a run's length
        return packed(structs.replace(instance, segmentation=None, unusable=("segmentation",)))


def _size(image: RowImage, picture: SourcePicture) -> Size:
    """The annotated one, or else that of the upright picture."""
    return image.annotated_size if image.height else picture.size
