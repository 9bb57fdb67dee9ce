"""The keys of the sources whose samples are rows."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from packer.recipe import instance_keys
from packer.recipe.key_types import CLASSES, Classes, Keys, Label, Path, Paths, hint

Name = Annotated[str, Meta(min_length=1)]
Wanted = str | bool | int | float | None
RunOrder = Literal["columns", "rows"]
RunStarts = Literal["from_1", "from_0", "relative"]
_KeepOrDrop = Annotated[Literal["keep", "drop"] | UnsetType, hint("keep or drop")]

# The keys that a table of instances shares with the other sources of instances.
SHARED = (
    "box_format", "box_units", "box_angle", "categories", "labels", "first_label", "crowd", "empty",
    "ignored", "masks", "repeated", "resized",
)  # fmt: skip


class RowKeys(Keys, frozen=True, kw_only=True):
    """What each column is for."""

    image: Annotated[Name | UnsetType, hint("the name of the column of pictures")] = UNSET
    label: Annotated[
        Name | Annotated[tuple[Name, ...], Meta(min_length=1)] | UnsetType | None,
        hint("the name of a column, a list of names, or null for no label"),
    ] = UNSET
    separator: Annotated[
        Name | UnsetType, hint('what stands between the labels in a cell, such as " "')
    ] = UNSET
    columns: Annotated[
        tuple[Name, ...] | UnsetType, hint("a list of the names of the further columns to keep")
    ] = UNSET
    classes: Classes = UNSET

    def __post_init__(self) -> None:
        if self.separator and isinstance(self.label, tuple):
            raise ValueError("separator goes with one label column, not with a list")

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label or ()


class Table(RowKeys, frozen=True, kw_only=True, tag_field="type", tag="table"):
    table: Annotated[Paths, hint("the path of a table; for type: table also a pattern or a list")]
    root: Annotated[Path | UnsetType, hint("the path of a folder")] = UNSET
    where: Annotated[
        dict[Name, Wanted | Annotated[tuple[Wanted, ...], Meta(min_length=1)]] | UnsetType,
        hint("{COLUMN: value or list of values}, such as {split: train}"),
    ] = UNSET
    boxes: Annotated[
        Name | Annotated[tuple[Name, ...], Meta(min_length=4, max_length=4)] | UnsetType | None,
        hint("a list of four columns, one column of boxes, or null for none"),
    ] = UNSET
    rle: Annotated[Name | UnsetType, hint("the name of the column of run lengths")] = UNSET
    rle_order: Annotated[RunOrder | UnsetType, hint("columns or rows")] = UNSET
    rle_starts: Annotated[RunStarts | UnsetType, hint("from_1, from_0 or relative")] = UNSET
    box_format: instance_keys.BoxFormat = UNSET
    box_units: instance_keys.BoxUnits = UNSET
    box_angle: instance_keys.BoxAngle = UNSET
    categories: Annotated[tuple[int | str, ...] | UnsetType, instance_keys.CATEGORIES] = UNSET
    labels: Annotated[
        Literal["id", "index"] | dict[int | str, Label] | UnsetType, instance_keys.LABELS
    ] = UNSET
    first_label: Annotated[Label | UnsetType, instance_keys.FIRST_LABEL] = UNSET
    crowd: _KeepOrDrop = UNSET
    empty: _KeepOrDrop = UNSET
    ignored: instance_keys.Ignored = UNSET
    masks: instance_keys.Masks = UNSET
    repeated: instance_keys.Repeated = UNSET
    resized: instance_keys.Resized = UNSET
    unlabelled: instance_keys.Unlabelled = UNSET
    # It may name codes, until `class_tables.with_names` has put a list in their place.
    classes: Annotated[Path | tuple[str, ...] | dict[Label | str, str] | UnsetType, CLASSES] = UNSET  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.rle_order or self.rle_starts) and not self.rle:
            raise ValueError("rle_order and rle_starts go with rle")
        if (self.boxes or self.rle) and (self.separator or isinstance(self.label, tuple)):
            raise ValueError(
                "an instance has one class; name one column as label, with no separator"
            )
        if isinstance(self.boxes, tuple) and len(set(self.boxes)) < 4:
            raise ValueError("boxes has a column twice")

    @property
    def shared(self) -> dict[str, object]:
        """Those of `SHARED` that the recipe gives."""
        return {key: value for key in SHARED if (value := getattr(self, key)) is not UNSET}


class WebDataset(RowKeys, frozen=True, kw_only=True, tag_field="type", tag="webdataset"):
    shards: Annotated[
        Paths, hint('the path of a tar file, a pattern such as "train-{000..012}.tar", or a list')
    ]
    key_end: Annotated[
        Literal["first_dot", "last_dot"] | UnsetType, hint("first_dot or last_dot")
    ] = UNSET
