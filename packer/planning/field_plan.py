"""What one pixel field will be: all that a worker needs to make its pixels."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from packer.formats.interface import DecodeRequest
from packer.output.histogram import Histogram
from packer.recipe.keys import ResizeKeys
from reader.errors import PackError
from reader.format.codecs import CODECS, Codec
from reader.format.kinds import KINDS, Kind
from reader.format.manifest import Field, Normalization, Statistics

MASK_PADDING = 255
KITTI_STEPS = 64.0  # to a pixel
# Conversions: files have channels beside gray or RGB that are not alpha; floats become integers.
EXTRA_CHANNELS, ROUNDING = "channels_dropped", "fractions_rounded"
LUMA = "luma"  # a colour mask becomes gray before its threshold


class Context(Struct, frozen=True):
    """What the checks of a field's values know of its recipe. It changes no stored value."""

    may_be_mistaken: bool = False  # see `FieldKeys`
    channels_given: bool = False
    knows_255: bool = False  # the recipe, or an earlier pack, says what 255 is in this mask


_NO_CONTEXT = Context()


class FieldPlan(Struct, frozen=True, omit_defaults=True):
    """It is part of a stamp, so a new field needs a default that means what was done before."""

    kind: str
    channels: int
    names: tuple[str, ...]  # EXR channels
    dtype: Any
    depth: str | None  # the unsigned type whose range is black to white, for ordinary pictures
    resize: ResizeKeys | None
    storage: str
    quality: int | None
    normalize: Normalization | None
    nonfinite: str | float
    padding: float | None
    map: tuple[tuple[int, int], ...]
    alpha: bool = False  # the last channel is alpha; of four channels, it may be without this
    threshold: float | None = None
    pads_ct_only: bool = False  # other DICOM modalities keep their padding
    pads_nodata: bool = False  # `padding` also replaces a TIFF's no-data value
    # What it must convert in some of its files. The name and the values are those in stamps.
    conversions: tuple[str, ...] = msgspec.field(default=(), name="corrections")
    colours: tuple[int, ...] = ()  # a mask's, as 0xRRGGBB, by index
    classes: tuple[int, ...] = ()  # the indices that have names, and whose pixels are counted
    volume: bool = False
    fill: float | None = None  # outside a volume's member, in place of its lowest value
    # What the pixel task measures. `normalize` is left out of most stamps, and these are not.
    zscore: Literal["volume", "foreground"] | None = None
    percentiles: tuple[float, ...] = ()  # of each volume
    steps: float | None = None  # to a pixel, unless a flow has KITTI's or a disparity has 1
    all_valid: bool = False
    # In a mask field of only 0 and 255, the class that 255 is stored as. If 255, padding is 0.
    white: int | None = None
    # A mask of segments that are matched by name. Each picture has its own indices, and `classes`
    # is (0,), so that a class that is new in one file leaves the others' stamps as they are.
    by_name: bool = False
    context: Context = _NO_CONTEXT  # no part of a stamp

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]

    @property
    def codec(self) -> Codec:
        return CODECS[self.storage]

    @property
    def rounds(self) -> bool:
        return ROUNDING in self.conversions

    @property
    def request(self) -> DecodeRequest:
        alpha, ct_only = self.alpha or self.channels == 4, self.pads_ct_only
        indices = self.kind != "image" and not self.colours
        return DecodeRequest(indices, alpha, self.names, self.padding, ct_only)

    @property
    def file_dtype(self) -> str:
        field = self.field()
        return "uint8" if field.encoded else field.stored_dtype

    @property
    def white_class(self) -> int | None:
        """What 255 stands for, should the masks hold only 0 and 255."""
        if len(self.classes) != 2 or self.context.knows_255:
            return None
        first, second = self.classes
        return second if first == 0 and second < MASK_PADDING else None

    @property
    def white_may_matter(self) -> bool:
        pads = self.resize and self.resize.fit == "pad"
        return self.kind == "mask" and bool(pads or self.volume or self.white_class)

    @property
    def awaits_statistics(self) -> bool:
        return bool(self.normalize and self.normalize.measured and not self.normalize.mean)

    @property
    def needs_measuring_first(self) -> bool:
        """Whether the stored pixels depend on the statistics of all pictures."""
        return self.awaits_statistics and self.field().prenormalized

    def field(self, size: tuple[int | None, ...] = ()) -> Field:
        size = size or (None,) * (2 + self.volume)
        shape = (*size, self.channels) if self.traits.has_channels else size
        return Field(
            self.kind, self.dtype, shape, self.storage, False, self.normalize, None, self.names
        )

    def identity(self) -> "FieldPlan":
        """Without what leaves the stored pixels unchanged."""
        normalize = self.normalize if self.field().prenormalized else None
        return msgspec.structs.replace(self, normalize=normalize, context=_NO_CONTEXT)

    def unnormalized(self) -> "FieldPlan":
        return msgspec.structs.replace(self, normalize=None, storage="raw")

    def measured(
        self, statistics: Statistics | None, foreground: Sequence[Histogram]
    ) -> "FieldPlan":
        """With the data set's constants filled in. A constant channel is only shifted."""
        if not (self.awaits_statistics and self.normalize):
            return self
        if self.zscore:
            how = _over_foreground(self.normalize, foreground)
            return msgspec.structs.replace(self, normalize=how, zscore=None)
        divisor = self.normalize.divisor
        mean, std = (statistics.mean, statistics.std) if statistics else ((0.0,), (0.0,))
        mean, std = tuple(m / divisor for m in mean), tuple(s / divisor or 1.0 for s in std)
        how = msgspec.structs.replace(self.normalize, mean=mean, std=std)
        return msgspec.structs.replace(self, normalize=how)


def _over_foreground(how: Normalization, channels: Sequence[Histogram]) -> Normalization:
    if not (channels and all(channel.counts for channel in channels)):
        raise PackError(
            "zscore: foreground has nothing to measure, as the masks label no voxel; "
            "use zscore: volume"
        )
    mean, std, *clip = zip(
        *(channel.zscore(how.percentiles or ()) for channel in channels), strict=True
    )
    ends = tuple(zip(*clip, strict=True)) or UNSET
    return msgspec.structs.replace(how, mean=mean, std=std, clip=ends)
