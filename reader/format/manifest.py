"""The manifest: the one definition of what a pack holds. docs/format.md describes it."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import xxhash
from msgspec import UNSET, Meta, Struct, UnsetType

from reader.caching import cached
from reader.errors import NewerFormat, PackError
from reader.format.codecs import CODECS, Codec
from reader.format.kinds import KINDS, Kind

FORMAT_VERSION = max(*(c.version for c in CODECS.values()), *(k.version for k in KINDS.values()))
MANIFEST = "manifest.json"
NPY_HEADER_BYTES = 128
STAMP_BYTES = 32
BLANK_ID = "0" * 32

# These patterns are what keeps a manifest from naming a file outside its pack.
FILE_NAME = r"^shards/[0-9a-f]{32}-[0-9a-f]{16}\.(npy|arrow)$(?!\n)"
PACK_ID = r"^[0-9a-f]{32}$(?!\n)"

Count = Annotated[int, Meta(ge=0, le=2**48)]
Side = Annotated[int, Meta(ge=0, lt=2**31)]
Ratio = Annotated[float, Meta(gt=0, le=2**20)]
PIXEL_KINDS = tuple(name for name, kind in KINDS.items() if kind.has_pixels)
INSTANCE_KINDS = tuple(n for n, kind in KINDS.items() if kind.on_picture and not kind.has_pixels)
if TYPE_CHECKING:  # msgspec checks the names; mypy cannot read them from a table
    KindName = str
    PixelKindName = str
    CodecName = str
    Storage = str
else:
    KindName, PixelKindName = Literal[*KINDS], Literal[*PIXEL_KINDS]
    CodecName, Storage = Literal[*CODECS], Literal[*CODECS, "column", "flat"]
DType = Literal[
    "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64",
    "float16", "float32", "float64", "str",
]  # fmt: skip
NO_LABEL = -100  # a gap among labels. torch's losses pass over it


class File(Struct, frozen=True, omit_defaults=True, gc=False):
    """One immutable file of a shard."""

    name: Annotated[str, Meta(pattern=FILE_NAME)]
    bytes: Count
    checksum: str
    pieces: str = ""  # of a large Arrow file: the checksum of each mebibyte, one after another

    @property
    def stamp(self) -> str:
        """The hash of the file's inputs. It is also written inside the file."""
        return self.name.removeprefix("shards/")[:STAMP_BYTES]


class Shard(Struct, frozen=True, omit_defaults=True, gc=False):
    """Consecutive samples: a table of annotations, and pixels with their index."""

    rows: Count
    table: File | None = None
    index: File | None = None
    pixels: dict[str, File] = {}

    def file(self, part: str) -> File:
        """A part is "table", "index" or "NAME.pixels"."""
        file: File = getattr(self, part, None) or self.pixels[part.removesuffix(".pixels")]
        return file

    @property
    def files(self) -> list[File]:
        return [file for file in (self.table, self.index, *self.pixels.values()) if file]


class Normalization(Struct, frozen=True):
    """How a field's values become the ones that a model sees."""

    method: Literal["standard", "minmax", "window", "log1p", "zscore"]
    divisor: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    window: tuple[float, float] = (0.0, 1.0)
    to: tuple[float, float] = (0.0, 1.0)
    range_from: str | None = None
    measured: bool = False
    # Only `zscore` has these. UNSET keeps them out of other manifests, and so out of their ids.
    percentiles: tuple[float, float] | UnsetType = UNSET
    clip: tuple[tuple[float, float], ...] | UnsetType = UNSET  # for each channel, if measured


class Statistics(Struct, frozen=True):
    """Finite values after resizing, in source units; mean and std are per channel."""

    min: float
    max: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def only_0_and(self, top: float) -> bool:
        """Whether a mask holds just those two values: nothing else has so large a variance."""
        largest = self.mean[0] * (top - self.mean[0])
        return (self.min, self.max) == (0, top) and math.isclose(
            self.std[0] ** 2, largest, rel_tol=1e-9
        )


class Field(Struct, frozen=True, dict=True):
    """One key of every sample. None in `shape` marks a side that differs between samples."""

    kind: KindName
    dtype: DType
    shape: tuple[Side | None, ...] = ()
    storage: Storage = "column"
    per_instance: bool = False
    normalize: Normalization | None = None
    statistics: Statistics | None = None
    channel_names: tuple[str, ...] = ()
    ratio: tuple[Ratio, Ratio] | None = None
    display: Literal["plain", "ct", "inverted", "linear"] = "plain"
    keypoint_names: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()
    flip_order: tuple[int, ...] = ()

    @cached
    def traits(self) -> Kind:
        return KINDS[self.kind]

    @cached
    def codec(self) -> Codec:
        """The values of a table are stored as they are, like raw pixels."""
        return CODECS.get(self.storage, CODECS["raw"])

    @cached
    def has_pixels(self) -> bool:
        return self.traits.has_pixels

    @cached
    def has_channels(self) -> bool:
        """Whether it is a pixel field whose last stored axis counts channels: all but a mask."""
        return self.traits.has_channels

    @cached
    def sides(self) -> tuple[int | None, ...]:
        """Of a pixel field: (H, W), or (D, H, W) for a volume."""
        return self.shape[:-1] if self.has_channels else self.shape

    @cached
    def is_volume(self) -> bool:
        return self.has_pixels and len(self.sides) == 3

    @cached
    def fill(self) -> float:
        """What a move or padding uncovers. In a mask of only 0 and 255, 255 is a class."""
        binary = self.kind == "mask" and self.statistics and self.statistics.only_0_and(255)
        return 0 if binary else self.traits.fill

    @cached
    def normalizable(self) -> bool:
        return self.has_pixels and not self.traits.never_normalized

    @cached
    def encoded(self) -> bool:
        return self.codec.encoded

    @cached
    def prenormalized(self) -> bool:
        return self.codec.normalized_as is not None

    @cached
    def stored_dtype(self) -> str:
        return self.codec.normalized_as or self.dtype

    @cached
    def channels(self) -> int:
        return (self.shape[-1] or 0) if self.has_channels else 1

    def scaled_by(self, name: str) -> dict[str, "Field"]:
        """The fields with each sample's own constants for the normalization of this one, `name`."""
        how = self.normalize
        if how and how.method == "minmax":
            return dict.fromkeys([f"{name}_min", f"{name}_max"], Field("array", "float32"))
        if how and how.method == "zscore" and not how.measured:
            return {f"{name}_zscore": Field("array", "float32", (self.channels, 4))}
        return {}


class Finding(Struct, frozen=True):
    """Something that the build noticed, and what it did about it."""

    code: str
    level: Literal["stop", "warning", "note"]  # a published pack has no stop
    count: int
    message: str
    action: str
    examples: list[str]
    samples: list[int]


class Manifest(Struct, frozen=True):
    """One version of a pack."""

    format_version: int
    pack_id: Annotated[str, Meta(pattern=PACK_ID)]
    samples: Count
    fields: dict[str, Field]
    grid: str | None
    classes: dict[int, str]
    class_counts: dict[int, int]
    settings: dict[str, Any]
    findings: list[Finding]
    shards: list[Shard]
    pool: list[Shard]

    @property
    def files(self) -> list[File]:
        """Every shard file once. Shards with equal contents share their files."""
        named = {file.name: file for shard in self.shards + self.pool for file in shard.files}
        return list(named.values())

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)

    @property
    def stored_fields(self) -> dict[str, Field]:
        """The pixel fields, by the names under which they are stored."""
        return {
            self.stored_as(name): field for name, field in self.fields.items() if field.has_pixels
        }

    def stored_as(self, name: str) -> str:
        """The name under which a pixel field's pictures are stored."""
        return "image" if self.pool else name


# What a pack of volumes says of each sample's place in the world. The affines take (d, h, w, 1)
# to RAS millimetres.
VOLUME_GEOMETRY = {
    "affine": Field("array", "float64", (4, 4)),
    "original_affine": Field("array", "float64", (4, 4)),
    "original_size": Field("array", "int64", (3,)),
}


def version_for(fields: Mapping[str, Field]) -> int:
    """The lowest format version that holds these fields, so that older releases read the most."""
    each = (max(f.traits.version, f.codec.version, 1 + f.is_volume) for f in fields.values())
    return max(each, default=1)


class _Version(Struct):
    format_version: int


def version_name(pack_id: str) -> str:
    return f"versions/{pack_id}.json"


def id_of(data: bytes, pack_id: str) -> str:
    """The id that a manifest's bytes should carry, given the id that they do carry."""
    return xxhash.xxh3_128_hexdigest(data.replace(pack_id.encode(), BLANK_ID.encode(), 1))


def parse(data: bytes, where: str) -> Manifest:
    """Decode a manifest and check that it agrees with itself."""
    try:
        version = msgspec.json.decode(data, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise NewerFormat(
                f"{where} has format version {version}, but this release reads up to version "
                f"{FORMAT_VERSION}; upgrade dataset-packer"
            )
        manifest = msgspec.json.decode(data, type=Manifest)
        _check(manifest)
    except (ValueError, RecursionError) as error:
        raise PackError(
            f"{where} is not a valid manifest ({error}); copy it again or rebuild the pack"
        ) from None
    return manifest


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check(manifest: Manifest) -> None:
    fields = manifest.fields
    _require(manifest.format_version >= version_for(fields), "the format version is too low")
    _require(sum(s.rows for s in manifest.shards) == manifest.samples, "the rows do not add up")
    _require(all(s.table for s in manifest.shards), "a shard has no table")
    pictured = [name for name, field in fields.items() if field.has_pixels]
    _require(
        manifest.grid in pictured if pictured else manifest.grid is None,
        "the grid is not a pixel field",
    )
    stored = manifest.stored_fields.keys()
    for shard in manifest.pool or manifest.shards:
        _require(shard.pixels.keys() == stored, "a shard's pixel files do not match the fields")
        _require(shard.index or not stored, "a shard has no index")
    if manifest.pool:
        forms = {(f.dtype, f.shape, f.storage) for f in fields.values() if f.has_pixels}
        _require(len(forms) == 1, "fields that share pictures differ")
    for name, field in fields.items():
        _require(_well_formed(field), f"field {name!r} has an impossible shape, dtype or storage")
        if field.traits.on_picture:
            _require(manifest.grid, f"field {name!r} has no picture to refer to")
        for key, constants in field.scaled_by(name).items():
            _require(fields.get(key) == constants, f"field {name!r} has no range")
    if any(field.is_volume for field in fields.values()):
        _check_volumes(manifest)


def _check_volumes(manifest: Manifest) -> None:
    fields = manifest.fields
    sides = {field.sides for field in fields.values() if field.has_pixels}
    _require(len(sides) == 1 and not manifest.pool, "its volumes do not share one grid")
    _require(not any(field.per_instance for field in fields.values()), "volumes have instances")
    _require(fields.items() >= VOLUME_GEOMETRY.items(), "its volumes have no affine")


def _well_formed(field: Field) -> bool:
    scaling = field.normalize
    if (field.kind == "text") != (field.dtype == "str") or not field.traits.fits(field):
        return False
    if scaling and not (
        field.normalizable
        and {len(scaling.mean), len(scaling.std)} <= {1, field.channels}
        and (not scaling.clip or len(scaling.clip) == field.channels)
        and (scaling.method != "zscore" or field.is_volume)
        and scaling.divisor > 0
        and min(scaling.std) > 0
        and scaling.window[0] < scaling.window[1]
    ):
        return False
    return not (field.per_instance and field.shape[:1] != (None,))
