"""One shard's table: every field that is not pixels, moved by its kind along with the picture."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from packer.findings import Findings, Note
from packer.geometry import masks
from packer.geometry.placement import ROUNDING, Placement, Size
from packer.output.receipts import Receipt, TaskResult
from packer.output.shard_files import reuse, write_arrow
from packer.runners.heartbeat import Heartbeat
from packer.sources.instances.units import NEAR_ONE
from packer.sources.source import ID_PREFIX
from packer.tasks.definitions import PLACED, TableTask
from reader.format import geometry
from reader.format.columns import table_columns
from reader.format.manifest import Field


def run(task: TableTask, heartbeat: Heartbeat) -> TaskResult:
    pack = Path(task.pack)
    if earlier := reuse(pack, task.earlier, heartbeat):
        return earlier
    findings, rows = Findings(), []
    counts: Counter[int] = Counter()
    labels = [name for name, field in task.fields.items() if field.kind == "label"][:1]
    flat = [name for name, field in task.fields.items() if field.storage == "flat"]
    for row, record in enumerate(task.records):
        heartbeat.at(row)
        note = findings.about(row)
        values = task.annotator(record, note) if task.annotator else dict(record)
        if task.placements and not (task.annotator or PLACED in values):
            size = task.placements[row].original
            _check_units(values, task.fields, size, findings.about(row, {"units": "shares"}))
        if task.placements:
            _place(values, task.fields, task.placements[row], note)
        values |= {name: column[row] for name, column in task.extra.items()}
        for name in flat:
            values[name], values[f"{name}.shape"] = values[name].reshape(-1), values[name].shape
        for name in labels:
            counts.update(np.ravel(values[name]).tolist())
        rows.append(values)
    receipt = Receipt(len(rows), findings, class_counts=dict(counts))
    columns = table_columns(task.fields, task.pooled)
    return TaskResult(write_arrow(pack, task.stamp, columns, rows, receipt), receipt)


def _place(
    values: dict[str, Any], fields: Mapping[str, Field], placement: Placement, note: Note
) -> None:
    """Move values from the source's pixels to the stored ones."""
    scale, offset, valid = placement.scale, placement.offset, np.array(placement.valid)
    instance_fields = {name: field for name, field in fields.items() if field.per_instance}
    prefix = values.get(ID_PREFIX, "annotation ")

    def name_of(instance: int) -> str:
        ids = values.get("annotation_id")
        return f"instance {instance}" if ids is None else f"{prefix}{ids[instance]}"

    given, matrix = dict(values), geometry.matrix_of(scale, offset)
    with_area = geometry.move_instances(values, fields, matrix, valid, placement.crops)
    for name, kept in with_area.items():
        boxes = np.asarray(given[name], np.float64).reshape(-1, 4)
        whole = np.array(placement.original[::-1])
        real = (np.minimum(boxes[:, 2:], whole) > np.maximum(boxes[:, :2], 0)).all(axis=1)
        outside = ((boxes[:, :2] < -ROUNDING) | (boxes[:, 2:] > whole + ROUNDING)).any(axis=1)
        for other in (n for n, field in fields.items() if field.kind == "instance_masks"):
            for i, (box, shape) in enumerate(zip(boxes.tolist(), values[other], strict=True)):
                if _is_off_mask(box, shape, placement.original):
                    note("box_off_mask", name_of(i))
        kept &= real
        for i in np.flatnonzero(outside | ~kept).tolist():
            gone = "instance_cropped" if real[i] and placement.crops else "instance_dropped"
            note("box_clipped" if kept[i] else gone, name_of(i))
    if not (kept := np.all(list(with_area.values()), axis=0)).all():
        for name in instance_fields:
            values[name] = [v for v, keep in zip(values[name], kept, strict=True) if keep]
    for name, field in instance_fields.items():
        if field.kind == "instance_masks":
            shapes, values[name] = values[name], masks.runs_of(values[name], placement)
            for i, runs in enumerate(values[name]):
                if len(runs) == 1 and shapes[i] is not None:
                    note("mask_empty", name_of(i))
    values |= {
        "original_size": placement.original,
        "valid_size": placement.valid,
        "resize_scale": scale,
        "resize_offset": offset,
    }
    if earlier := values.get(PLACED):
        shown = np.rint(earlier.get("valid_size", placement.original) * scale[::-1] + offset[::-1])
        values |= {
            "original_size": earlier.get("original_size", placement.original),
            "valid_size": shown.clip(0, valid),
            "resize_scale": earlier.get("resize_scale", 1) * scale,
            "resize_offset": earlier.get("resize_offset", 0) * scale + offset,
        }


def _check_units(
    values: Mapping[str, Any], fields: Mapping[str, Field], size: Size, note: Note
) -> None:
    """For samples that come with no source, which would have checked this.

    One speck in the corner, beside larger boxes, is no sign. Nor is one pixel of a tiny picture.
    """
    for name, field in fields.items():
        if field.kind == "boxes":
            numbers = np.asarray(values[name], np.float64).ravel()
        elif field.kind == "keypoints" and np.shape(values[name])[-1] == 3:
            points = np.asarray(values[name], np.float64).reshape(-1, 3)
            numbers = points[points[:, 2] > 0, :2].ravel()
        else:
            continue
        whole = not (numbers % 1).any() and (min(size) <= 16 or field.kind == "keypoints")
        if numbers.any() and np.abs(numbers).max() <= NEAR_ONE and not whole:
            note("not_in_pixels", f"all of {name} lie within 0..1")


def _is_off_mask(box: list[float], shape: masks.Shape, size: Size) -> bool:
    """A box may lie around all of a polygon, or around what the picture shows of it."""
    if not _contradicts(box, masks.bounds(shape, size), size):
        return False
    inside = masks.bounds_inside(shape.rings, size) if isinstance(shape, masks.Polygons) else None
    return inside is None or _contradicts(box, inside, size)


def _contradicts(box: list[float], around: list[float] | None, size: Size) -> bool:
    """Whether, within the picture, an edge is off by more than a quarter of the longer side."""
    if around is None:
        return False
    ours, theirs = (
        [min(max(v, 0), size[1 - i % 2]) for i, v in enumerate(b)] for b in (box, around)
    )
    longest = max(max(b[2] - b[0], b[3] - b[1]) for b in (ours, theirs))
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True)) > max(longest / 4, 2)
