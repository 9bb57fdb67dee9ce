"""`CopyPaste`."""

from dataclasses import dataclass

from reader.augment.borders import check_one_mask_field
from reader.augment.mixing import _Joining
from reader.augment.program import Draw
from reader.augment.step import Outline
from reader.kernels.planner import joins
from reader.kernels.planner.records import MIX


@dataclass(frozen=True)
class CopyPaste(_Joining):
    """With probability `p`, pastes a random share of the instances of another sample of the batch.

    The masks and boxes that they cover shrink, and an instance that is wholly covered is dropped.
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        self._number("p", 0, 1)

    def _outline(self, outline: Outline) -> Outline:
        if not any(field.kind == "instance_masks" for field in outline.manifest.fields.values()):
            raise self._unsuitable("needs instance masks, and the pack has none")
        if not outline.size:
            raise self._unsuitable("needs pictures of one size; put a crop or a Resize before it")
        for name, field in outline.having(lambda kind: kind.has_pixels).items():
            if field.ratio != (1, 1):
                raise self._unsuitable(
                    f"needs {name!r} at the masks' size; leave it out with fields="
                )
        check_one_mask_field(self, outline)
        return super()._outline(outline)

    def _draw(self) -> Draw:
        return Draw(joins.copy_paste, [self.p], joins=MIX, reads="instance_masks")
