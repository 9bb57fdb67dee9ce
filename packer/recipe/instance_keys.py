"""The keys of the sources that give instances."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from packer.recipe.key_types import Keys, Label, Path, hint


class Coco(Keys, frozen=True, tag_field="type", tag="coco"):
    annotations: Annotated[Path, hint("the path of a COCO JSON file")]
    images: Annotated[
        Path | Annotated[tuple[Path, ...], Meta(min_length=1)], hint("a folder, or a list of them")
    ]
    panoptic: Annotated[Path | None, hint("the folder of a panoptic file's PNGs")] = None
    categories: Annotated[tuple[int | str, ...] | None, hint("a list of ids or names")] = None
    crowd: Annotated[Literal["keep", "drop"], hint("keep or drop")] = "keep"
    empty: Annotated[Literal["keep", "drop"], hint("keep or drop")] = "keep"
    labels: Annotated[
        Literal["id", "index"] | dict[int | str, Label], hint("id, index or {id or name: label}")
    ] = "id"
    first_label: Annotated[Label, hint("with labels: index, the first label")] = 0
    box_format: Annotated[Literal["xywh", "xyxy"] | UnsetType, hint("xywh or xyxy")] = UNSET
    ignored: Annotated[
        Literal["keep", "crowd", "drop"] | UnsetType, hint("keep, crowd or drop")
    ] = UNSET
    flip_pairs: Annotated[
        tuple[tuple[int | str, int | str], ...] | UnsetType,
        hint("the keypoints that a mirror swaps, such as [[1, 2], [left_ear, right_ear]]"),
    ] = UNSET

    def __post_init__(self) -> None:
        if self.first_label and self.labels != "index":
            raise ValueError("first_label goes with labels: index")


class Yolo(Keys, frozen=True, tag_field="type", tag="yolo"):
    pass


class Voc(Keys, frozen=True, tag_field="type", tag="voc"):
    pass


class LabelMe(Keys, frozen=True, tag_field="type", tag="labelme"):
    pass
