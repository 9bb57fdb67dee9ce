"""Tells a tracker's rows, which end in a confidence and a track's id, from polygons."""

from collections.abc import Iterable

from packer.findings import Findings

Row = tuple[float, ...]  # the numbers after the class


def ends_in_id(numbers: Row) -> bool:
    return len(numbers) > 4 and numbers[-1] >= 1 and numbers[-1].is_integer()


def are_tracked(rows: Iterable[tuple[str, Row]], pose: int | None, findings: Findings) -> bool:
    """`rows` come with their places. `pose` is the length of a box with keypoints, if any.

    It reads on only while each row is a prediction. Those of no track have just a confidence.
    """
    first, sure, boxes = "", False, True
    for where, numbers in rows:
        extra = len(numbers) - pose if pose else 2 - len(numbers) % 2
        if extra == 2 and len(numbers) >= 6 and ends_in_id(numbers) and 0 < numbers[-2] <= 1:
            first = first or where
            sure |= bool(pose) or numbers[-1] > 1  # no point lies that far below a picture
            boxes &= len(numbers) == 6 and min(numbers[2:4]) > 0 and not overhangs(numbers[:4])
        elif extra != 1 or len(numbers) < 5 or not 0 < numbers[-1] <= 1:
            return False
    if first and boxes and not sure:
        findings.add("rows_like_tracks", f"{first}: a box, a confidence and 1, or a triangle")
    return sure


def overhangs(box: Row) -> bool:
    x, y, width, height = box
    return max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) >= 0.51
