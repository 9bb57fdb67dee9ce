"""From pictures with annotations to a `Source`. Every source of instances ends here."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec

from packer.recipe.instance_keys import InstanceKeys
from packer.sources.context import SourceContext
from packer.sources.instances import repeats, resized
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotator import ImageRecord, InstanceAnnotator, PanopticPng
from packer.sources.instances.review import Review
from packer.sources.paths.finder import Found, single_pictures
from packer.sources.source import INTEGER, TEXT, Source, SourcePicture
from reader.format.manifest import Field

WHOLE_NUMBERS = Field("array", "int64", (None,), per_instance=True)


Annotated = TypeVar("Annotated", bound=AnnotatedImage)


def wanted(
    images: Iterable[Annotated], source: InstanceKeys, context: SourceContext
) -> list[Annotated]:
    """Under `empty` and `limit`."""
    kept = [image for image in images if image.filled or image.captions or source.empty == "keep"]
    return kept[: context.recipe.limit]


def probed(found: Mapping[int, Found], context: SourceContext) -> dict[int, SourcePicture]:
    """Those that can be used, as they are stored. The others are rejected."""
    if_volume = "it is a volume, and annotations describe single pictures"
    pictures = single_pictures(found, "image", if_volume, context)
    return {row: msgspec.structs.replace(one, orientation=1) for row, one in pictures.items()}


def source_of(
    images: Sequence[tuple[AnnotatedImage, SourcePicture]],
    annotator: InstanceAnnotator,
    classes: dict[int, str],
    further: dict[str, Field],
    source: InstanceKeys,
    context: SourceContext,
) -> Source:
    """Ids are all text or all whole numbers. `further` are the fields that not every set has."""
    pictures: list[SourcePicture] = []
    records, review = [], Review(source, annotator.has_masks, context)
    images = list(repeats.settled(images, source, context))
    ways = {_drawn_upright(stored, image) for image, stored in images} - {None}
    usual = ways.pop() if len(ways) == 1 else None
    stretched, sized = resized.are_stretched(source), []
    for image, stored in images:
        picture, png = _oriented(stored, image, usual, stretched, len(pictures), context), image.png
        if picture and png and png.size != picture.size:
            context.reject(png.name, f"it is {png.size}, but its image is {picture.size}")
        elif picture:
            drawn = image.annotated_size if image.height and image.width else picture.size
            review(image, drawn, len(pictures))
            if drawn != picture.size:
                resized.stretch(image, picture.size)
            sized.append((image, picture.size))
            key = image.id if isinstance(image.id, str) else int(image.id or 0)
            record = ImageRecord(key, picture.name, picture.size, image.annotations, image.captions)
            if png:
                name = os.path.relpath(png.location, annotator.png_folder)
                record.png = PanopticPng(name, png.header.hash)
            pictures.append(picture)
            records.append(image.record(record))
    review.finish()
    resized.check_boxes(sized, context.findings)
    fields = {
        "image_id": TEXT if any(isinstance(r.image_id, str) for r in records) else INTEGER,
        "path": TEXT,
        "boxes": Field("boxes", "float32", (None, 4), per_instance=True),
        "labels": Field("label", "int64", (None,), per_instance=True),
        "iscrowd": WHOLE_NUMBERS,
        "area": Field("array", "float32", (None,), per_instance=True),
        "annotation_id": WHOLE_NUMBERS,
    }
    if annotator.has_masks:
        fields["masks"] = Field("instance_masks", "uint8", (None, None, None), per_instance=True)
    guess = sum(len(r.annotations) for r in records) * (1200 if annotator.has_masks else 100)
    return Source(
        {"image": pictures}, fields | further, records, annotator, classes, annotation_bytes=guess
    )


def _drawn_upright(picture: SourcePicture, image: AnnotatedImage) -> bool | None:
    """None if the annotated size does not tell, as for a square or upside-down photo."""
    upright = msgspec.structs.replace(picture, orientation=picture.header.orientation)
    ways = {picture.size: False, upright.size: True}
    return ways.get(image.annotated_size) if len(ways) == 2 else None


def _oriented(
    picture: SourcePicture,
    image: AnnotatedImage,
    usual: bool | None,
    stretched: bool,
    row: int,
    context: SourceContext,
) -> SourcePicture | None:
    """The picture in the orientation that has the annotated size.

    On a tie it is upright if that is `usual` in its set. Failing that, the format decides.
    """
    orientation = picture.header.orientation
    upright = msgspec.structs.replace(picture, orientation=orientation)
    annotated = image.height, image.width
    differs = all(annotated) and annotated not in (picture.size, upright.size)
    possible = 0 < math.prod(image.annotated_size) <= context.recipe.limits.pixels
    resizable = possible and annotated != picture.size[::-1]  # that one was turned
    if differs and not (stretched and resizable):
        advice = "; if it was resized, add resized: stretched to the source" * resizable
        context.reject(
            image.called(picture),
            f"it is {picture.size[1]} wide and {picture.size[0]} high, but was annotated as "
            f"{image.width:g} wide and {image.height:g} high{advice}",
        )
        return None
    if orientation == 1:
        return picture
    if (turn := _drawn_upright(picture, image)) is None:
        turn = image.upright if usual is None else usual
    turned = "exif_applied" if image.upright else "exif_matched"
    context.findings.add(turned if turn else "exif_ignored", f"orientation {orientation}", row)
    return upright if turn else picture
