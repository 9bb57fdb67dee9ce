"""The two tasks that make a shard. Each holds all that it needs, so it can run on any machine."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import xxhash

from packer.geometry.placement import Placement
from packer.output.catalog import CatalogPlace, PictureKeys
from packer.planning.field_plan import FieldPlan
from packer.sources.source import Annotator, SourcePicture
from packer.stamps import stamp_of
from packer.tasks.picture_keys import keys_of
from reader.format.manifest import Field

PLACED = "geometry.shape"  # in a record, under a name that no field can have: an earlier placement


@dataclass
class PixelTask:
    pack: str  # its folder
    plans: dict[str, FieldPlan]
    pictures: dict[str, list[SourcePicture]]
    skip: bool  # leave out a sample with an unreadable picture, and go on
    measure_only: bool = False
    earlier: str | None = None  # a file with this stamp that is there already
    places: dict[str, list[CatalogPlace | None]] = field(
        default_factory=dict
    )  # to copy pictures from
    dry_run: bool = False  # with `measure_only`: write nothing

    @property
    def rows(self) -> int:
        return len(next(iter(self.pictures.values())))

    @cached_property
    def stamp(self) -> str:
        # As dicts, since the fields that a struct omits still change how its length is written.
        plans = {name: msgspec.to_builtins(plan.identity()) for name, plan in self.plans.items()}
        contents = [
            [picture.identity for picture in pictures] for pictures in self.pictures.values()
        ]
        return stamp_of("pixels", plans, contents, self.measure_only)

    @cached_property
    def keys(self) -> dict[str, list[PictureKeys]]:
        return keys_of(self.plans, self.pictures)


@dataclass
class TableTask:
    pack: str
    fields: dict[str, Field]
    pooled: bool
    annotator: Annotator | None
    records: list[Any]  # with no annotator, each is the sample's values
    placements: list[Placement] | None
    extra: dict[str, list[Any]]  # columns that come from the pixels
    earlier: str | None = None

    @cached_property
    def stamp(self) -> str:
        layout = {
            name: (field.kind, field.dtype, field.shape, field.storage, field.per_instance)
            for name, field in self.fields.items()
            if not field.has_pixels
        }
        annotator = self.annotator and self.annotator.identity()
        records = msgspec.Raw(msgspec.msgpack.encode(self.records, enc_hook=_array_identity))
        return stamp_of("table", layout, annotator, records, self.placements, self.extra)


def _array_identity(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    """What an array holds, whatever its layout in memory and whoever else refers to it."""
    return array.dtype.str, array.shape, xxhash.xxh3_128_digest(array.tobytes())
