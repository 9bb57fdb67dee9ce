"""Pictures that were resized after they were annotated."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from packer.findings import Findings
from packer.geometry import masks
from packer.geometry.placement import Size, place
from packer.recipe.instance_keys import InstanceKeys, Yolo
from packer.recipe.keys import ResizeKeys
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotation import CocoRle, corners, packed
from packer.sources.instances.annotator import checked_rle
from packer.sources.instances.units import scaled

_WEIGHED = 2000  # pictures
_MANY = 0.2  # of a picture's boxes, on average
_FEWEST = 3  # boxes
_OTHER_CAUSES = ("boxes_as_corners", "boxes_picture_sized")


def are_stretched(source: InstanceKeys) -> bool:
    return not isinstance(source, Yolo) and source.resized == "stretched"


def stretch(image: AnnotatedImage, size: Size) -> None:
    """Moves its instances from the annotated size to the picture's."""
    drawn = image.annotated_size
    factors = size[1] / drawn[1], size[0] / drawn[0]
    for at, item in enumerate(image.instances()):
        item.bbox = item.bbox and scaled(item.bbox, factors)
        item.area = item.area and item.area * factors[0] * factors[1]
        item.keypoints = item.keypoints and scaled(item.keypoints, (*factors, 1))
        if isinstance(mask := item.segmentation, list):
            item.segmentation = [scaled(ring, factors) for ring in mask]
        elif mask:
            with suppress(ValueError, OverflowError):  # the annotator reports it
                moved = place(drawn, ResizeKeys(size=size))
                (along_rows,) = masks.runs_of([checked_rle(mask, drawn)], moved)
                mirrored = masks.Rle(along_rows.astype(np.int64))
                (counts,) = masks.runs_of([mirrored], place(size[::-1], None))
                item.segmentation = CocoRle(counts.tolist(), size)
        image.annotations[at] = packed(item)
    image.height, image.width = size


def check_boxes(images: Sequence[tuple[AnnotatedImage, Size]], findings: Findings) -> None:
    """Boxes that were drawn on larger pictures have their centres beyond the right or lower edge.

    A few such boxes, or those of one picture, are strays.
    """
    annotated = [row for row, (image, _) in enumerate(images) if image.annotations]
    shares, outside = [], []
    for row in annotated[:: len(annotated) // _WEIGHED + 1]:
        image, (height, width) = images[row]
        items = [] if image.in_shares else image.instances()
        boxes = [(item, box) for item in items if (box := corners(item.bbox))]
        far = [
            f"{image.name_of(item)} reaches x {right:g}, y {low:g} in a picture {width} wide "
            f"and {height} high"
            for item, (x, y, right, low) in boxes
            if x + right > 2 * width or y + low > 2 * height
        ]
        shares += [len(far) / len(boxes)] if boxes else []
        outside += [(detail, row) for detail in far]
    many = sum(map(bool, shares)) > 1 and sum(shares) >= _MANY * len(shares)
    if many and len(outside) >= _FEWEST and findings.counts.keys().isdisjoint(_OTHER_CAUSES):
        findings.add("boxes_outside", *outside[0])
