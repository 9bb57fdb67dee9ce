"""How many channels a pixel field has. None is dropped unasked, but alpha."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packer import text
from packer.findings import Findings
from packer.formats.interface import Header
from packer.recipe.field_keys import FieldKeys
from packer.sources.segmented import Segmented
from packer.sources.source import SourcePicture
from packer.sources.volume import Volume, volumes_in
from reader.errors import PackError
from reader.format.manifest import Field

_COUNTS = {"gray": 1, "rgb": 3, "rgba": 4}
_FEW = 0.05


class Channels(NamedTuple):
    number: int
    names: tuple[str, ...] = ()
    alpha: bool = False  # see `FieldPlan`


def choose_channels(
    keys: FieldKeys, pictures: Sequence[SourcePicture], like: Field | None, findings: Findings
) -> Channels:
    wanted, mask = keys.channels(like), keys.specific.kind == "mask"
    if volumes := volumes_in(pictures):
        return _of_volumes(keys, volumes, like)
    if number := keys.traits.channels:
        if wanted == "all" and not any(picture.header.every_name for picture in pictures):
            wanted = "auto"
        if wanted != "auto" and not (isinstance(wanted, tuple) and len(wanted) == number):
            raise keys.error(
                "channels", f"a {keys.specific.kind} takes a list of {number} EXR name(s)"
            )
        return Channels(number, () if wanted == "auto" else wanted)
    if wanted == "all" and any(picture.header.every_name for picture in pictures):
        _require_alike(keys, pictures, lambda header: text.some(header.every_name) or "unnamed")
        wanted = pictures[0].header.every_name
    if isinstance(wanted, tuple):
        if mask and len(wanted) != 1:
            raise keys.error("channels", "a mask has one channel")
        return Channels(len(wanted), wanted)
    if wanted == "alpha":
        if lacking := [picture.name for picture in pictures if not picture.header.alpha]:
            raise keys.error("channels", f"there is no alpha in {text.some(lacking)}")
        return Channels(1, alpha=True)
    if mask:
        if wanted == "all":
            raise keys.error("channels", "a mask has one channel")
        return Channels(1)
    if wanted in _COUNTS:
        return Channels(_COUNTS[wanted])
    counts = {picture.header.channels for picture in pictures}
    colours = counts <= {1, 3}
    if not colours:
        _require_alike(keys, pictures, lambda header: str(header.channels))
    if wanted == "auto" and like:
        return _as_in(like, keys, pictures[0], max(counts))
    if wanted == "auto" and colours and keys.get("normalize") == "imagenet":
        return Channels(3)
    colour = [picture.name for picture in pictures if picture.header.channels == 3]
    if len(pictures) > 2 and len(colour) <= max(_FEW * len(pictures), 1):
        for name in colour:
            findings.add("channels_decided", name)
    alpha = wanted == "all" and any(picture.header.alpha for picture in pictures)
    return Channels(max(counts) + alpha, alpha=alpha)


def _of_volumes(keys: FieldKeys, volumes: Sequence[Volume], like: Field | None) -> Channels:
    """A volume keeps the channels that its files have."""
    counts = {volume.header.channels: volume.name for volume in reversed(volumes)}
    if keys.specific.kind == "mask":
        merged = (all(isinstance(file, Segmented) for file in one.files) for one in volumes)
        pairs = zip(volumes, merged, strict=True)
        if several := [volume.name for volume, fits in pairs if volume.stacks[1:] and not fits]:
            raise keys.error("kind", f"a mask is one volume, but {several[0]} is one of a list")
        return Channels(1)
    counts |= {like.channels: "the like pack"} if like and like.channels not in counts else {}
    if len(counts) > 1:
        listed = text.some([f"{name} has {count}" for count, name in counts.items()], 3, "; ")
        raise PackError(f"the volumes of {keys.name} differ in their channels ({listed})")
    return Channels(min(counts))


def _as_in(like: Field, keys: FieldKeys, example: SourcePicture, count: int) -> Channels:
    if count == like.channels or (count in (1, 3) and like.channels in _COUNTS.values()):
        return Channels(like.channels)
    if count + 1 == like.channels and (count == 1 or example.header.alpha):
        return Channels(like.channels, alpha=True)
    problem = f"{example.name} has {count} channel(s), but the like pack has {like.channels}"
    raise keys.error("channels", f"{problem}; set channels as in that pack's recipe")


def _require_alike(
    keys: FieldKeys, pictures: Sequence[SourcePicture], channels: Callable[[Header], str]
) -> None:
    examples = {channels(picture.header): picture.name for picture in reversed(pictures)}
    if len(examples) > 1:
        listed = text.some(
            [f"{name} has {described}" for described, name in examples.items()], 3, "; "
        )
        problem = f"the files of {keys.name} differ in their channels ({listed})"
        raise keys.error("channels", f"{problem}; split them, or set channels, such as rgb")
