"""The keys by which a stored picture is found again. They hold no name and no position."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import xxhash

from packer.output.catalog import PictureKeys
from packer.planning.field_plan import FieldPlan
from packer.sources.source import SourcePicture
from packer.sources.volume import Volume
from packer.stamps import stamp_of


def keys_of(
    plans: Mapping[str, FieldPlan], pictures: Mapping[str, Sequence[SourcePicture]]
) -> dict[str, list[PictureKeys]]:
    contents = {name: contents_of(plan, pictures[name]) for name, plan in plans.items()}
    keys = {}
    for name, plan in plans.items():
        how = plan.identity().normalize
        form = stamp_of(plan.storage, plan.quality, how).encode()
        pairs = zip(contents[name], contents[(how and how.range_from) or name], strict=True)
        keys[name] = [
            PictureKeys(content, xxhash.xxh3_128_digest(form + content + ends))
            for content, ends in pairs
        ]
    return keys


def contents_of(plan: FieldPlan, pictures: Sequence[SourcePicture]) -> list[bytes]:
    # The foreground is measured anew from the stored voxels, since the mask may have changed.
    zscore = None if plan.zscore == "foreground" else plan.zscore
    plain = plan.unnormalized().identity()
    plain = msgspec.structs.replace(plain, quality=None, zscore=zscore, white=None)
    settings = stamp_of("picture", msgspec.to_builtins(plain))
    encode = msgspec.msgpack.encode
    return [xxhash.xxh3_128_digest(encode((settings, _facts(one)))) for one in pictures]


def _facts(picture: SourcePicture) -> object:
    if isinstance(picture, Volume):
        return picture.grid.size, [
            (
                [_facts(one) for one in stack.slices],
                (np.round(picture.grid.matrix_to(stack.grid), 9) + 0.0).tolist(),  # no -0.0
                stack.depths,
            )
            for stack in picture.stacks
        ]
    # A source may read one file in several ways, depending on the files beside it.
    header = picture.header
    read_as = header.size, header.channels, header.dtype, header.axis, header.channel_axis
    return picture.identity, read_as
