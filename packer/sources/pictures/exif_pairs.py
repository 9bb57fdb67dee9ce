"""A photo with an EXIF orientation, beside a partner with none, such as its mask.

The partner was drawn on the photo either as it is shown or as it is stored. Their shapes tell
which, if the photo is turned by a quarter and not square. A member's other pairs follow those.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from packer.sources.context import SourceContext
from packer.sources.source import SourcePicture
from reader.format.kinds import KINDS


def turn_partners(
    pictures: Mapping[str, list[SourcePicture]], kinds: Mapping[str, str], context: SourceContext
) -> None:
    """Turns, in place, the partners that were drawn on the stored pixels."""
    photos = {
        row: photo
        for row, sample in enumerate(zip(*pictures.values(), strict=True))
        if (photo := next((one for one in sample if one.header.orientation != 1), None))
        and not any(one.header.planes for one in sample)
    }
    for member, partners in pictures.items():
        told = {
            row: _drawn_as_stored(partners[row], photo)
            for row, photo in photos.items()
            if partners[row].orientation == 1
        }
        ways = set(told.values()) - {None}
        usual = ways.pop() if len(ways) == 1 else None
        for row, way in told.items():
            as_stored, orientation = usual if way is None else way, photos[row].orientation
            detail = (
                f"{photos[row].name} has orientation {orientation}, and {partners[row].name} none"
            )
            directed = KINDS[kinds[member]].follows  # a turn would change its values
            if as_stored is None or (as_stored and directed):
                context.findings.add("pair_turned", detail, row)
                continue
            context.findings.add("pair_oriented", detail, row)
            if as_stored:
                partners[row] = replace(partners[row], orientation=orientation)


def _drawn_as_stored(partner: SourcePicture, photo: SourcePicture) -> bool | None:
    """None if their shapes do not tell."""
    (height, width), (rows, columns) = partner.size, photo.header.size
    if photo.size == photo.header.size or height == width:
        return None
    return (height > width) == (rows > columns)
