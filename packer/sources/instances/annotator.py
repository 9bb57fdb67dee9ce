"""One image's annotations as arrays. All is checked first, as pycocotools can crash."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from packer import formats
from packer.files.locators import locate
from packer.findings import Note, ignore
from packer.formats.interface import DecodeRequest
from packer.geometry import masks
from packer.geometry.masks import Polygons, Shape
from packer.geometry.placement import Size
from packer.recipe.keys import Limits
from packer.sources.instances.annotation import Annotation, CocoRle, Numbers, corners, has_mask
from packer.sources.source import read_unchanged
from reader.errors import PackError

_FARTHEST = 1e6  # pixels outside the image; nothing that was drawn lies so far out


class PanopticPng(NamedTuple):
    name: str  # within its folder: a record is part of a stamp, which must not depend on places
    hash: str


class ImageRecord(msgspec.Struct, array_like=True, gc=False):
    image_id: int | str
    path: str
    size: Size
    annotations: list[bytes]  # each in msgpack, which takes a tenth of the memory of objects
    captions: list[str]
    png: PanopticPng | None = None


@dataclass
class InstanceAnnotator:
    labels: dict[int | str, int]
    has_masks: bool
    keypoints: int
    limits: Limits
    png_folder: str = ""
    version: int = 1

    def identity(self) -> tuple[object, ...]:
        limits = self.limits.polygon_points, self.limits.polygon_length
        settings = list(self.labels.items()), self.has_masks, self.keypoints, limits
        return (*settings, self.version) if self.version > 1 else settings

    def __call__(self, record: ImageRecord, note: Note) -> dict[str, object]:
        names = ["boxes", "labels", "iscrowd", "area", "annotation_id", "masks", "keypoints"]
        columns: dict[str, list[object]] = {name: [] for name in names}
        segments = self._segments(record.png) if record.png else None
        for called, item in self.annotations(record):

            def about(code: str, detail: str = "", called: str = called) -> None:
                note(code, ": ".join(filter(None, [called, detail])))

            for key in item.unusable:
                about("mask_invalid" if key == "segmentation" else "annotation_invalid", key)
            shape: Shape = None if segments is None else segments == item.id
            if segments is None:
                shape = self._shape(item, record.size, about if self.has_masks else ignore)
            points = self._points(item.keypoints, about)
            box = corners(item.bbox) or _derived_box(shape, points, record.size, about)
            area = item.area if item.area is not None and 0 <= item.area < 1e30 else None
            if area is None:
                boxed = max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
                area = boxed if shape is None else int(masks.dense(shape, record.size).sum())
            label, number = self.labels[item.category_id], item.id  # type: ignore[index]
            number = number if isinstance(number, int) else -1
            values = box, label, bool(item.iscrowd), area, number, shape, points
            for name, value in zip(names, values, strict=True):
                columns[name].append(value)
        of_image = {"image_id": record.image_id, "path": record.path, "captions": record.captions}
        return {**of_image, **columns}

    def annotations(self, record: ImageRecord) -> Iterator[tuple[str, Annotation]]:
        """Each in pixels, with what a finding calls it."""
        for packed in record.annotations:
            item = msgspec.msgpack.decode(packed, type=Annotation)
            yield f"annotation {item.id}", item

    def _segments(self, png: PanopticPng) -> np.ndarray:
        """A panoptic PNG as segment ids."""
        file = locate(self.png_folder, png.name)
        try:
            pixels = formats.decode(read_unchanged(file, png.hash), DecodeRequest(), ignore)(0)
        except PackError as error:
            raise PackError(f"{file.location}: {error}") from None
        if pixels.ndim == 2:
            return pixels
        ids: np.ndarray = pixels[..., :3].astype(np.int32) @ np.array([1, 256, 65536], np.int32)
        return ids

    def _shape(self, item: Annotation, size: Size, note: Note) -> Shape:
        written = item.segmentation
        if not has_mask(item):
            return None
        try:
            if isinstance(written, CocoRle):
                return checked_rle(written, size)
            return self._polygons(written or [], size, note)
        except (ValueError, OverflowError) as error:
            note("mask_invalid", str(error))
            return None

    def _polygons(self, written: list[Numbers], size: Size, note: Note) -> Polygons | None:
        if sum(map(len, written)) > 2 * self.limits.polygon_points:
            raise ValueError(f"over {self.limits.polygon_points:,} points (limits.polygon_points)")
        rings, bound = [], 0.0
        for numbers in written:
            if len(numbers) < 6:
                note("ring_dropped")
                continue
            if len(numbers) % 2:
                note("annotation_invalid", "a ring's last number has no partner")
            ring = np.array(numbers[: len(numbers) // 2 * 2], np.float64).reshape(-1, 2)
            farthest = np.abs(ring).max()
            if not farthest < _FARTHEST + max(size):
                note("mask_invalid", "a coordinate is NaN or far outside the image")
                continue
            rings.append(ring)
            bound += 2 * farthest * ring.size
        limit = self.limits.polygon_length
        if (
            bound > limit
            and (length := sum(np.abs(np.diff(r, axis=0)).sum() for r in rings)) > limit
        ):
            raise ValueError(f"an outline of {length:,.0f} pixels (limits.polygon_length)")
        return Polygons(rings) if rings else None

    def _points(self, written: Numbers | None, note: Note) -> np.ndarray | None:
        if not self.keypoints:
            return None
        points = np.zeros((self.keypoints, 3))
        if written and len(written) % 3:
            note("annotation_invalid", "keypoints do not come in threes")
        elif written:
            points[: len(written) // 3] = np.array(written, np.float64).reshape(-1, 3)
        broken = ~(np.abs(points) < 1e9).all(axis=1)
        if (broken & (points[:, 2] != 0)).any():
            note("annotation_invalid", "a keypoint is not a number")
        points[broken] = 0
        return points


def checked_rle(written: CocoRle, size: Size) -> masks.Rle:
    if written.size != size:
        raise ValueError(f"its RLE has size {list(written.size)}, its image {list(size)}")
    text = written.counts
    counts = (
        masks.counts_of([text.encode()])[0] if isinstance(text, str) else np.array(text, np.int64)
    )
    pixels = size[0] * size[1]
    if not counts.size or counts.min() < 0 or counts.max() > pixels or counts.sum() != pixels:
        raise ValueError(f"its RLE counts do not sum to {size[0]} x {size[1]}")
    return masks.Rle(counts)


def _derived_box(shape: Shape, points: np.ndarray | None, size: Size, note: Note) -> list[float]:
    """Around the mask, else around the keypoints, else of no area."""
    box = masks.bounds(shape, size)
    if box is None and points is not None and len(seen := points[points[:, 2] > 0, :2]):
        box = [*seen.min(axis=0).tolist(), *seen.max(axis=0).tolist()]
    if box:
        note("box_derived")
    return box or [0.0] * 4
