"""What the annotations say of one picture."""

from dataclasses import dataclass, field
from typing import ClassVar

import msgspec

from packer.geometry.placement import Size
from packer.sources.instances.annotation import UNKNOWN_SIDE, Annotation, Id
from packer.sources.instances.annotator import ImageRecord
from packer.sources.source import SourcePicture


@dataclass
class AnnotatedImage:
    height: float | None = None
    width: float | None = None
    id: Id = None
    annotations: list[bytes] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    png: SourcePicture | None = None  # panoptic segments
    filled: bool = False  # whether an instance is likely to be left
    upright: bool = False  # whether its format's own tools apply an EXIF orientation
    in_shares: bool = False  # its format's coordinates run from 0 to 1
    plain: bool = False  # all of its instances are known to need no review, but for their masks
    lacks_masks: bool = False  # some instance has none

    boxes_from_outlines: ClassVar[bool] = False  # whether a polygon's box is not written down

    @property
    def annotated_size(self) -> Size:
        return int(self.height or UNKNOWN_SIDE), int(self.width or UNKNOWN_SIDE)

    def instances(self) -> list[Annotation]:
        return [msgspec.msgpack.decode(item, type=Annotation) for item in self.annotations]

    def record(self, plain: ImageRecord) -> ImageRecord:
        """All that the annotator needs."""
        return plain

    def called(self, picture: SourcePicture) -> str:
        """In a message about its size."""
        return picture.name

    def name_of(self, item: Annotation) -> str:
        """In a finding."""
        return f"annotation {item.id}"
