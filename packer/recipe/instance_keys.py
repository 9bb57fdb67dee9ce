"""The keys of the sources that give instances."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from packer.recipe.key_types import Classes, Keys, Label, Path, PathList, Paths, hint

CATEGORIES = hint("a list of ids or names")
LABELS = hint("id, index or {id or name: label}")
FIRST_LABEL = hint("with labels: index, the first label")

Categories = Annotated[tuple[int | str, ...] | None, CATEGORIES]
Empty = Annotated[Literal["keep", "drop"], hint("keep or drop")]
Labels = Annotated[Literal["id", "index"] | dict[int | str, Label], LABELS]
FirstLabel = Annotated[Label, FIRST_LABEL]
FlipPairs = Annotated[
    tuple[tuple[int | str, int | str], ...] | UnsetType,
    hint("the keypoints that a mirror swaps, such as [[1, 2], [left_ear, right_ear]]"),
]
KeypointShape = tuple[Annotated[int, Meta(ge=1, le=10_000)], Literal[2, 3]]
BoxFormat = Annotated[Literal["xywh", "xyxy", "cxcywh"] | UnsetType, hint("xywh, xyxy or cxcywh")]
BoxUnits = Annotated[
    Literal["pixels", "shares", "percent"] | UnsetType, hint("pixels, shares or percent")
]
BoxAngle = Annotated[
    Literal["degrees", "radians", "none"] | UnsetType, hint("degrees, radians or none")
]
Ignored = Annotated[Literal["keep", "crowd", "drop"] | UnsetType, hint("keep, crowd or drop")]
Masks = Annotated[Literal["none", "from_boxes"] | UnsetType, hint("none or from_boxes")]
Repeated = Annotated[Literal["merge", "keep"] | UnsetType, hint("merge or keep")]
Resized = Annotated[
    Literal["stretched"] | UnsetType, hint("stretched, if they were neither cropped nor padded")
]
Unlabelled = Annotated[Literal["background", "drop"] | UnsetType, hint("background or drop")]

# An error finds a key's hint by the key's name alone.
_ANNOTATIONS = hint("the path of a COCO JSON file, or for other types the label files' folder")
_IMAGES = hint("a folder, or a list of them")
_KEYPOINTS = hint("none; for coco also xyv or xy, and for labelme inside")


class Coco(Keys, frozen=True, tag_field="type", tag="coco"):
    annotations: Annotated[Path, _ANNOTATIONS]
    images: Annotated[Paths, _IMAGES]
    panoptic: Annotated[Path | None, hint("the folder of a panoptic file's PNGs")] = None
    categories: Categories = None
    crowd: Annotated[Literal["keep", "drop"], hint("keep or drop")] = "keep"
    empty: Empty = "keep"
    labels: Labels = "id"
    first_label: FirstLabel = 0
    box_format: BoxFormat = UNSET
    ignored: Ignored = UNSET
    flip_pairs: FlipPairs = UNSET
    box_units: BoxUnits = UNSET
    box_angle: BoxAngle = UNSET
    masks: Masks = UNSET
    keypoints: Annotated[Literal["xyv", "xy", "none"] | UnsetType, _KEYPOINTS] = UNSET
    repeated: Repeated = UNSET
    resized: Resized = UNSET

    def __post_init__(self) -> None:
        _check_first_label(self)


class TableInstances(Coco, frozen=True):
    """No recipe has this type. It holds a table's keys for instances, with their defaults."""

    classes: Classes = UNSET

    def __post_init__(self) -> None:
        _check_classes(self)


class Yolo(Keys, frozen=True, tag_field="type", tag="yolo"):
    data: Annotated[Path | None, hint("the path of a YOLO data file, such as data.yaml")] = None
    split: Annotated[Path | UnsetType, hint("a split's name, such as train or val")] = UNSET
    images: Annotated[Paths | None, _IMAGES] = None
    annotations: Annotated[Path | None, _ANNOTATIONS] = None
    names: Classes = UNSET
    kpt_shape: Annotated[
        KeypointShape | UnsetType, hint("[keypoints, 2 or 3 numbers for each], such as [17, 3]")
    ] = UNSET
    categories: Categories = None
    empty: Empty = "keep"
    labels: Labels = "id"
    first_label: FirstLabel = 0
    flip_pairs: FlipPairs = UNSET
    masks: Masks = UNSET
    keypoints: Annotated[Literal["none"] | UnsetType, _KEYPOINTS] = UNSET
    unlabelled: Unlabelled = UNSET
    track_ids: Annotated[Literal["drop", "none"] | UnsetType, hint("drop or none")] = UNSET

    def __post_init__(self) -> None:
        _check_first_label(self)
        if (self.data is None) == (self.images is None):
            raise ValueError("give either data (the data.yaml) or images (the pictures' folder)")
        if self.split is not UNSET and self.data is None:
            raise ValueError("split goes with data; set images to that split's folder")


class _NamedClasses(Keys, frozen=True):
    """A label file for each picture, which gives classes by name."""

    annotations: Annotated[Path, _ANNOTATIONS]
    images: Annotated[Paths | None, _IMAGES] = None
    categories: Categories = None
    empty: Empty = "keep"
    labels: Labels = "index"
    first_label: FirstLabel = 0
    classes: Classes = UNSET
    box_units: BoxUnits = UNSET
    masks: Masks = UNSET
    repeated: Repeated = UNSET
    resized: Resized = UNSET
    picture: Annotated[Literal["namesake", "named"] | UnsetType, hint("namesake or named")] = UNSET

    def __post_init__(self) -> None:
        _check_classes(self)


class Voc(_NamedClasses, frozen=True, tag_field="type", tag="voc"):
    files: PathList = None
    box_format: BoxFormat = UNSET
    box_angle: BoxAngle = UNSET


class LabelMe(_NamedClasses, frozen=True, tag_field="type", tag="labelme"):
    keypoints: Annotated[Literal["inside", "none"] | UnsetType, _KEYPOINTS] = UNSET
    flip_pairs: FlipPairs = UNSET


InstanceKeys = Coco | Yolo | Voc | LabelMe
KeysWithClasses = Voc | LabelMe | TableInstances


def _check_first_label(keys: Coco | Yolo | _NamedClasses) -> None:
    if keys.first_label and keys.labels != "index":
        raise ValueError("first_label goes with labels: index")


def _check_classes(keys: TableInstances | _NamedClasses) -> None:
    _check_first_label(keys)
    if keys.classes is not UNSET and keys.labels != "index":
        raise ValueError("give either classes or labels")
    if isinstance(keys.classes, dict) and keys.first_label:
        raise ValueError("classes gives each label already; remove first_label")
