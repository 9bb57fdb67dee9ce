"""Finds columns of pixel coordinates, which a resize would leave behind."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from packer.geometry.placement import place
from packer.recipe.keys import ResizeKeys
from packer.sources.context import SourceContext
from packer.sources.source import SourcePicture
from packer.sources.tables.rows import TableColumn, TableRows

_LISTS = re.compile(r"b?box(es)?|bounding_?box(es)?|keypoints|landmarks|polygons?")
_X = re.compile(r"(?<![a-z])x(?=(_?(min|max|center|centre))?(?![a-z]))|(?<=^c)x$")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SAMPLE = 1000  # rows


def check_coordinates(
    rows: TableRows, label: Collection[str], further: Collection[str],
    pictures: Sequence[SourcePicture], context: SourceContext,
) -> None:  # fmt: skip
    """`label` and `further` are the columns that are packed."""
    resize = context.field_keys("image").get("resize")
    resize = ResizeKeys(size=resize) if isinstance(resize, tuple) else resize
    sizes = {picture.size for picture in pictures}
    if all(place(size, resize).valid == place(size, resize).scaled == size for size in sizes):
        return
    longest = max(map(max, sizes))
    found = [
        name
        for group in _named_like_coordinates([*label, *further])
        if 1.5 < max(_largest(rows.columns[name]) for name in group) <= 1.5 * longest  # not shares
        for name in group
    ]
    others = json.dumps([name for name in further if name not in found], ensure_ascii=False)
    for name in dict.fromkeys(found):
        context.findings.add("coordinates_unmoved", repr(name), words={"others": others})


def _named_like_coordinates(names: Sequence[str]) -> Iterator[list[str]]:
    """bbox, or a pair such as xmin and ymin, or nose_x and nose_y."""
    spelt = {name.lower(): name for name in names}
    for lower, name in spelt.items():
        partner = _X.sub("y", lower)
        if _LISTS.fullmatch(lower):
            yield [name]
        elif partner != lower and partner in spelt and not re.search("spacing|size|res", lower):
            yield [name, spelt[partner]]


def _largest(column: TableColumn) -> float:
    written = " ".join(map(str, column.cells[:_SAMPLE]))
    return max(map(float, _NUMBER.findall(written)), default=0)
