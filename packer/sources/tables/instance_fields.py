"""The further columns of a table of instances: each has a value for a picture or an instance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from packer.errors import Unreadable
from packer.findings import Note
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotation import Annotation
from packer.sources.instances.annotator import ImageRecord, InstanceAnnotator
from packer.sources.source import SourcePicture
from packer.sources.tables.box_columns import is_empty
from packer.sources.tables.column_fields import field_of
from packer.sources.tables.instance_rows import InstanceRows
from packer.sources.tables.row_samples import unless_unreadable
from packer.sources.tables.rows import Cell, TableRows
from reader.format.manifest import Field


class RowInstance(Annotation, gc=False):
    further: tuple[Any, ...] = ()  # its value in each further field of instances


class _Record(ImageRecord, kw_only=True):
    further: dict[str, object]


@dataclass(kw_only=True)
class RowImage(AnnotatedImage):
    rows: list[int]
    place: str  # of its first row
    further: dict[str, object] = field(default_factory=dict)
    is_sample: bool = False  # known once the source is made

    def instances(self) -> list[Annotation]:
        return [msgspec.msgpack.decode(item, type=RowInstance) for item in self.annotations]

    def record(self, plain: ImageRecord) -> ImageRecord:
        self.is_sample = True
        return _Record(*msgspec.structs.astuple(plain), further=self.further)

    def called(self, picture: SourcePicture) -> str:
        return f"{picture.name}, the picture of {self.place}"


@dataclass
class RowAnnotator(InstanceAnnotator):
    further: tuple[str, ...] = ()  # the fields of `RowInstance.further`

    def __call__(self, record: Any, note: Note) -> dict[str, object]:
        items = [msgspec.msgpack.decode(item, type=RowInstance) for item in record.annotations]
        each = {name: [item.further[at] for item in items] for at, name in enumerate(self.further)}
        return super().__call__(record, note) | each | record.further


@dataclass
class Further:
    fields: dict[str, Field] = field(default_factory=dict)
    of_pictures: dict[str, dict[int, object]] = field(default_factory=dict)  # by the first row
    of_instances: dict[str, dict[int, object]] = field(default_factory=dict)  # by row


def further_fields(
    table: InstanceRows, groups: Sequence[list[int]], columns: dict[str, str], keys: Table,
    context: SourceContext,
) -> Further:  # fmt: skip
    """`groups` has each picture's rows, and `columns` each field's column."""
    further, rows = Further(), table.rows
    groups = [group for group in groups if rows.problems.keys().isdisjoint(group)]
    firsts = [group[0] for group in groups]
    filled = [row for group in groups for row in group if table.filled[row]]
    for name, column in columns.items():
        like = context.like.fields.get(name) if context.like else None
        varies = column not in table.inner.values() and not is_constant(rows, column, groups)
        with unless_unreadable(keys, context):
            if not (varies or column in table.inner.values() or (like and like.per_instance)):
                kind, each = field_of(rows.taking(firsts, [column]), column, name, context)
                further.fields[name] = kind
                further.of_pictures[name] = dict(zip(firsts, each, strict=True))
                continue
            kind, each = field_of(rows.taking(filled, [column]), column, name, context)
            if kind.shape:
                raise Unreadable(f"column {column!r} holds a list for each instance")
            further.fields[name] = Field(kind.kind, kind.dtype, (None,), per_instance=True)
            further.of_instances[name] = dict(zip(filled, each, strict=True))
            if varies:
                context.findings.add("column_per_instance", column)
    return further


def is_constant(rows: TableRows, column: str, groups: Collection[list[int]]) -> bool:
    """Whether the rows of each picture agree in it."""
    cells = rows.columns[column].cells
    return all(_same(cells[row], cells[group[0]]) for group in groups for row in group[1:])


def _same(one: Cell, other: Cell) -> bool:
    return one is other or one == other or (is_empty(one) and is_empty(other))
