"""The recipe's keys. The JSON Schema and the hints in error messages come from here."""

from enum import StrEnum
from typing import Annotated, Final, Literal

from msgspec import UNSET, Meta, UnsetType

from packer.files.locators import UNPACKED_BYTES
from packer.recipe.instance_keys import Coco, LabelMe, Voc, Yolo
from packer.recipe.key_types import (
    Classes,
    Finite,
    Keys,
    Label,
    Path,
    PathList,
    Paths,
    PixelType,
    Positive,
    Side,
    Spread,
    either,
    hint,
)
from packer.recipe.table_keys import Table, WebDataset
from reader.format.codecs import CODECS
from reader.format.manifest import PIXEL_KINDS, CodecName, PixelKindName
from reader.format.normalize_keys import NormalizeForm
from reader.sizes import SIZE

Level = Annotated[int, Meta(ge=0, le=255)]
Colour = tuple[Level, Level, Level] | Annotated[str, Meta(pattern="^#[0-9A-Fa-f]{6}$")]
Member = Annotated[str, Meta(pattern=r"^\w[\w -]*$")]
Millimetres = Annotated[float, Meta(ge=1e-9, le=1e9)]
_Root = Annotated[Path, hint("the path of a folder")]
_NameList = Annotated[
    Path | tuple[Path, ...] | UnsetType, hint("a list of names, or a text file with one a line")
]
_NumberLabels = Annotated[Literal["number"] | UnsetType, hint("number, if {label} is one")]
_MEMBERS = hint("{NAME: folder or pattern} for two or more names; for volumes, one or more")
_ORIENTATION = "^(keep|(?=.*[SI])(?=.*[AP])(?=.*[LR])[SIAPLR]{3})$"
SOURCE_TYPES = (
    "coco, yolo, voc, labelme, folder, videos, table, webdataset, pairs, volumes or triplets"
)


class ResizeKeys(Keys, frozen=True):
    size: Annotated[tuple[Side, Side] | None, hint("[height, width], such as [640, 800]")] = None
    fit: Annotated[Literal["stretch", "pad", "crop"], hint("stretch, pad or crop")] = "stretch"
    short_side: Annotated[Side | None, hint("the shorter side in pixels")] = None
    max_side: Annotated[Side | None, hint("with short_side: a cap on the longer side")] = None
    long_side: Annotated[Side | None, hint("the longer side in pixels")] = None
    filter: Annotated[
        Literal["bilinear", "bicubic", "lanczos", "area", "nearest"],
        hint("bilinear, bicubic, lanczos, area or nearest"),
    ] = "bilinear"

    def __post_init__(self) -> None:
        if [self.size, self.short_side, self.long_side].count(None) != 2:
            raise ValueError("give exactly one of size, short_side and long_side")
        if self.fit != "stretch" and not self.size:
            raise ValueError("fit goes with size")
        if self.max_side and self.max_side < (self.short_side or self.max_side + 1):
            raise ValueError("max_side goes with short_side, and cannot be smaller")


class Jpeg(Keys, frozen=True):
    jpeg: Annotated[int, Meta(ge=1, le=100), hint("a quality from 1 to 100")]


class Pixels(Keys, frozen=True):
    """Keys that a recipe sets for all pixel fields, and `fields` for one."""

    resize: Annotated[
        tuple[Side, Side] | ResizeKeys | UnsetType | None,
        hint("[height, width], {size: [h, w], fit: pad}, {short_side: n} or {long_side: n}"),
    ] = UNSET
    normalize: Annotated[
        NormalizeForm | UnsetType | None,
        hint(
            "unit, imagenet, dataset, minmax, log1p, {mean: m, std: s}, {window: [lo, hi]}, "
            "{zscore: volume} or {zscore: foreground}"
        ),
    ] = UNSET
    storage: Annotated[CodecName | Jpeg | UnsetType, hint(either([*CODECS, "{jpeg: quality}"]))] = (
        UNSET
    )
    channels: Annotated[
        Literal["auto", "rgb", "rgba", "gray", "all", "alpha"]
        | Annotated[tuple[str, ...], Meta(min_length=1)]
        | UnsetType,
        hint("auto, rgb, rgba, gray, all, alpha or a list of EXR channel names"),
    ] = UNSET
    dtype: Annotated[
        PixelType | UnsetType, hint("uint8, uint16, int16, int32, float16, float32 or float64")
    ] = UNSET
    nonfinite: Annotated[
        Literal["error", "keep"] | Finite | UnsetType,
        hint("error, keep, or the number to put in place of NaN and Inf"),
    ] = UNSET
    padding: Annotated[
        Literal["keep"] | Finite | UnsetType,
        hint("keep, or the value for padding and no-data pixels"),
    ] = UNSET


class _Assumed(StrEnum):
    IMAGE = "image"


# The kind of a field that names none. It equals "image" and is recorded so; `is` tells them apart.
ASSUMED: Final = _Assumed.IMAGE


class FieldSettings(Pixels, frozen=True):
    kind: Annotated[PixelKindName, hint(either(PIXEL_KINDS))] = ASSUMED
    map: Annotated[dict[Label, Label], hint("for a mask: {old index: new index}")] = {}
    threshold: Annotated[
        Finite | UnsetType, hint("for a mask: values from this one up become 1, the others 0")
    ] = UNSET
    colors: Annotated[
        Annotated[dict[str, Colour], Meta(min_length=1)] | UnsetType,
        hint('for a mask: {name: [red, green, blue] or "#rrggbb" in quotes}'),
    ] = UNSET
    classes: Annotated[
        tuple[str, ...] | dict[Label, str] | UnsetType,
        hint("for a mask: a list of class names, or {index: name}"),
    ] = UNSET
    steps_per_pixel: Annotated[
        Spread | UnsetType, hint("for a 16-bit flow or a disparity: the steps that make a pixel")
    ] = UNSET
    all_valid: Annotated[
        bool | UnsetType, hint("for a 16-bit flow: true if its third channel is unused")
    ] = UNSET


class FolderKeys(Keys, frozen=True, tag_field="type", tag="folder"):
    root: _Root = "."
    pattern: Annotated[Path | None, hint('a path pattern such as "{label}/*.png"')] = None
    files: PathList = None
    labels: Annotated[Path | None, hint("folders, top, number, none or the path of a CSV file")] = (
        None
    )
    classes: Classes = UNSET

    def __post_init__(self) -> None:
        if self.pattern and self.files is not None:
            raise ValueError("give pattern or files, not both")


class Videos(FolderKeys, frozen=True, tag="videos"):
    fps: Annotated[Spread | None, hint("frames a second, such as 8")] = None


class Pairs(Keys, frozen=True, tag_field="type", tag="pairs"):
    members: Annotated[dict[Member, Path], Meta(min_length=2), _MEMBERS]
    root: _Root = "."
    match: Annotated[
        Literal["name", "slice_position", "sorted"], hint("name, slice_position or sorted")
    ] = "name"
    files: _NameList = UNSET
    labels: _NumberLabels = UNSET
    classes: Classes = UNSET


class Volumes(Keys, frozen=True, tag_field="type", tag="volumes"):
    members: Annotated[dict[Member, Paths], Meta(min_length=1), _MEMBERS]
    root: _Root = "."
    files: _NameList = UNSET
    labels: _NumberLabels = UNSET
    classes: Classes = UNSET


class Triplets(Keys, frozen=True, tag_field="type", tag="triplets"):
    table: Annotated[Path, hint("the path of a CSV file of anchor,positive,negative")]
    root: _Root = "."


SourceKeys = (
    Coco | Yolo | Voc | LabelMe | FolderKeys | Videos | Table | WebDataset | Pairs | Volumes
    | Triplets
)  # fmt: skip


class Limits(Keys, frozen=True):
    pixels: Annotated[Positive, hint("the most pixels in a picture")] = 500_000_000
    polygon_points: Annotated[Positive, hint("the most points in an annotation")] = 1_000_000
    polygon_length: Annotated[Positive, hint("the longest outline, in pixels")] = 5_000_000
    nesting: Annotated[int, Meta(ge=8, le=200), hint("the deepest nesting, from 8 to 200")] = 32
    aliases: Annotated[Positive, hint("the most values that YAML aliases may add")] = 10_000
    seconds_per_file: Annotated[Spread, hint("the longest that one file may take")] = 600.0
    unpacked_bytes: Annotated[
        Positive, hint("the most bytes that a file in an archive unpacks to")
    ] = UNPACKED_BYTES


class Recipe(Pixels, frozen=True, kw_only=True):
    """What `packer build` makes a pack from. Paths are relative to the recipe."""

    source: Annotated[SourceKeys, hint(f"a mapping whose type is {SOURCE_TYPES}")]
    output: Annotated[Path | None, hint("the pack's folder")] = None
    fields: Annotated[dict[str, FieldSettings], hint("{NAME: {keys for that field}}")] = {}
    like: Annotated[Path | None, hint("the path of a pack")] = None
    on_error: Annotated[Literal["stop", "skip"], hint("stop or skip")] = "stop"
    accept: Annotated[
        str | tuple[str, ...] | UnsetType, hint("a list of findings' codes, such as [mask_blended]")
    ] = UNSET
    limit: Annotated[Positive | None, hint("a number of samples")] = None
    shard_size: Annotated[
        Positive | Annotated[str, Meta(pattern=SIZE)] | None, hint("a size such as 512MB")
    ] = None
    limits: Annotated[Limits, hint("a mapping such as {pixels: 1000000000}")] = Limits()
    spacing: Annotated[
        tuple[Millimetres, Millimetres, Millimetres] | Literal["median"] | UnsetType,
        hint("for volumes: millimetres as [D, H, W], such as [3, 1.5, 1.5], or median"),
    ] = UNSET
    orientation: Annotated[
        Annotated[str, Meta(pattern=_ORIENTATION)] | UnsetType,
        hint("for volumes: keep, or one each of S/I, A/P and L/R for D, H and W, such as SPL"),
    ] = UNSET
