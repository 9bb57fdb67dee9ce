"""Which members of a WebDataset's shards are one sample.

By the format, a key ends at the first dot of a file's name. But tars are also made of files such as
22.05.png and 22.05.cls, whose keys hold dots themselves.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from packer.errors import RecipeError
from packer.recipe.table_keys import WebDataset
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.tables.rows import Embedded

_EXTENSION = re.compile(r"(?i)\.(nii\.gz|[^./]*)$")


class ShardMember(NamedTuple):
    shard: str
    key: str
    cell: Embedded

    @property
    def extension(self) -> str:
        return self.cell.name[len(self.key) + 1 :].lower()


Sample = list[ShardMember]


def samples_among(members: list[ShardMember], source: WebDataset) -> list[Sample]:
    """`members` have the keys that end at the first dot."""
    short = _grouped(members)
    if source.key_end == "first_dot":
        return short
    longer = [member for sample in short for member in _with_long_keys(sample)]
    long = _grouped(longer)
    moved = [old for old, new in zip(members, longer, strict=True) if old.key != new.key]
    if source.key_end == "last_dot" or (moved and _dots_are_in_keys(short, long, moved, source)):
        return long
    return short


def _grouped(members: list[ShardMember]) -> list[Sample]:
    return [list(group) for _, group in groupby(members, lambda one: (one.shard, one.key))]


def _with_long_keys(sample: Sample) -> Iterator[ShardMember]:
    """Up to the last dot, though a lone 22.05.seg.png still belongs to 22.05."""
    stems = [_EXTENSION.sub("", member.cell.name) for member in sample]
    counts = Counter(stems)
    for member, stem in zip(sample, stems, strict=True):
        shorter = stem.rpartition(".")[0]
        yield member._replace(key=shorter if counts[stem] == 1 and shorter in counts else stem)


def _dots_are_in_keys(
    short: list[Sample], long: list[Sample], moved: list[ShardMember], source: WebDataset
) -> bool:
    """`moved` are the members to which the two readings give different keys."""
    extensions = Counter(member.extension for member in moved)
    pictured = sum(any(looks_like_picture(one.cell.name) for one in sample) for sample in long)
    if 2 * pictured <= len(long):
        return False
    if len(short) > 1 and 2 * max(extensions.values()) <= len(short):
        return True  # what follows the first dot differs from sample to sample
    numbered = all(extension[0].isdigit() for extension in extensions)
    if not numbered or f"{source.image}.".lower().startswith(tuple(_starts(extensions))):
        return False
    if len(short) in (1, len(long)):
        return True
    first = moved[0]
    raise RecipeError(
        f"names such as {first.cell.name} have several dots, so the key may be {first.key} or "
        f"{_EXTENSION.sub('', first.cell.name)}. If each picture is a sample, write key_end: "
        "last_dot; if they are views of one, write key_end: first_dot and name one as image",
        ["source", "key_end"],
    )


def _starts(extensions: Counter[str]) -> set[str]:
    """How a recipe's `image` would begin, if it named one of these: 05. for 05.png."""
    return {extension.partition(".")[0] + "." for extension in extensions}
