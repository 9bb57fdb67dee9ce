"""The keys of the sources whose samples are rows."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from packer.recipe.key_types import Classes, Keys, Path, Paths, hint

Name = Annotated[str, Meta(min_length=1)]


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


class WebDataset(RowKeys, frozen=True, kw_only=True, tag_field="type", tag="webdataset"):
    shards: Annotated[
        Paths, hint('the path of a tar file, a pattern such as "train-{000..012}.tar", or a list')
    ]
    key_end: Annotated[
        Literal["first_dot", "last_dot"] | UnsetType, hint("first_dot or last_dot")
    ] = UNSET
