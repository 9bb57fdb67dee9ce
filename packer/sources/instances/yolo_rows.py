"""The rows of a YOLO label file: a class, and then shares of the picture's width and height."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from packer import text
from packer.findings import Findings
from packer.sources.context import SourceContext
from packer.sources.instances import box_formats
from packer.sources.instances.annotation import box_around
from packer.sources.instances.label_files import LabelFile, LabelledInstance
from reader.errors import PackError

Row = tuple[float, ...]  # its numbers; mostly those after the class
_FAR = 2  # no share of a picture is this large
_ENOUGH = 2000  # rows; later ones would not change a verdict
_FORMS = "a class and then x, y, width and height, or three points or more"


def is_label_file(data: bytes) -> bool:
    """Whether it begins with a row, as classes.txt and lists of pictures do not."""
    words = data[:4096].decode("utf-8-sig", "replace").strip().partition("\n")[0].split()
    return len(words) >= 5 and _numbers(words[1:5]) is not None


def rows_in(data: bytes, name: str) -> Iterator[tuple[str, Row]]:
    """The place of each row of numbers, and those after its class."""
    for line, row in enumerate(text.decode(data, name).splitlines(), 1):
        if numbers := _numbers(row.partition("#")[0].split()):
            yield f"{name}:{line}", numbers[1:]


@dataclass
class RowReader:
    """Reads the files of one set. Call `finish` after the last."""

    classes: Collection[int] | None  # None if any is allowed
    keypoints: tuple[int, int] | None  # how many, and the numbers for each
    polygons: bool  # whether the recipe says that the rows have no keypoints
    tracked: bool  # whether a whole number at a row's end is a track's id
    context: SourceContext
    _lengths: set[int] = field(default_factory=set)  # of the polygons
    _signs: list[tuple[bool, bool]] = field(default_factory=list)
    _pose: tuple[str, int] = ("", 3)  # the first polygon, and the numbers in each keypoint
    _scored: list[tuple[str, Row]] = field(default_factory=list)  # boxes

    def read(self, data: bytes, file: LabelFile) -> None:
        seen = set()
        for line, row in enumerate(text.decode(data, file.name).splitlines(), 1):
            words, where = row.partition("#")[0].split(), f"{file.name}:{line}"
            if (numbers := _numbers(words)) is None:
                raise PackError(
                    f"{where}: {row.strip()[:60]!r} is not a row of numbers; write the class's "
                    "number first, with spaces between the numbers"
                )
            if numbers in seen:
                self.context.findings.add("row_repeated", where)
            elif numbers:
                seen.add(numbers)
                item = self._instance(numbers[1:], where)
                item.id, item.category_id = line, self._class(numbers[0], where)
                file.add(item)

    def finish(self) -> None:
        fit, apart = (sum(sign[i] for sign in self._signs) for i in (0, 1))
        if len(self._lengths) == 1 and fit >= max(0.9 * len(self._signs), 3) and apart > fit / 5:
            (where, each), length = self._pose, self._lengths.pop()
            detail = f"{where}: like all rows, it has {length} numbers after its class"
            shape = f"[{(length - 4) // each}, {each}]"
            self.context.findings.add("rows_like_poses", detail, words={"shape": shape})
        if example := self._unlike_scores():
            self.context.findings.add("rows_unlike_scores", example)

    def _unlike_scores(self) -> str | None:
        """No prediction has a confidence of 0, and predicted boxes lie within their picture."""
        zeros = [where for where, numbers in self._scored if numbers[4] == 0]
        if zeros and any(numbers[4] % 1 for _, numbers in self._scored):
            return f"{zeros[0]}: it ends in 0, and other rows in fractions"
        outside = [where for where, numbers in self._scored if _overhangs(numbers[:4])]
        shifted = any(_overhangs(numbers[1:]) for _, numbers in self._scored)
        if len(outside) > len(self._scored) / 3 and not shifted:
            return f"{outside[0]}: only its last four numbers are a box within the picture"
        return None

    def _class(self, number: float, where: str) -> int:
        if not (number.is_integer() and 0 <= number < 2**31):
            raise PackError(f"{where}: {number:g} is no class; a row begins with 0, 1, 2...")
        if self.classes is not None and number not in self.classes:
            raise PackError(
                f"{where}: class {number:g} is not among the {len(self.classes)} names, which "
                "count from 0; add it to names, or correct the row"
            )
        return int(number)

    def _instance(self, numbers: Row, where: str) -> LabelledInstance:
        if self.tracked and _ends_in_id(numbers):
            numbers = numbers[:-1]
        self._check_count(numbers, where)
        size = 4 + math.prod(self.keypoints) if self.keypoints else len(numbers) // 2 * 2
        if len(numbers) > size:
            self.context.findings.add("row_scored", where)
            if size == 4 and len(self._scored) < _ENOUGH:
                self._scored.append((where, numbers))
        numbers = numbers[:size]
        if self.keypoints or size == 4:
            shares = numbers[:4]
            box = box_formats.as_xywh(shares, "cxcywh")
            if min(box[2:]) < 0:
                box = box_formats.in_order(box)
                self.context.findings.add("box_reversed", where)
            item = LabelledInstance(bbox=[*box])
            if self.keypoints:
                points = _keypoints(numbers[4:], self.keypoints[1], where)
                item.keypoints = [value for point in points for value in point]
                shares += tuple(value for point in points for value in point[:2])
        else:
            shares, around = numbers, box_around(zip(numbers[::2], numbers[1::2], strict=True))
            item = LabelledInstance(bbox=around, segmentation=[list(numbers)], overhangs=size == 8)
        if abs(far := max(shares, key=abs)) >= _FAR:
            raise PackError(
                f"{where}: {far:g} is not within 0..1, so the row seems to be in pixels; divide "
                "x and width by the picture's width, and y and height by its height"
            )
        return item

    def _check_count(self, numbers: Row, where: str) -> None:
        count = len(numbers)
        scored = count > 0 and 0 <= numbers[-1] <= 1
        if self.keypoints:
            size = 4 + math.prod(self.keypoints)
            fits = count in (4, size) or (count == size + 1 and scored)
            forms = f"{size + 1} numbers under kpt_shape {list(self.keypoints)}"
        else:
            fits, forms = count >= 4 and (count % 2 == 0 or scored), _FORMS
            if count > 5 and not self.polygons:
                self._weigh(numbers, where)
        if not fits:
            track = ", or add track_ids: drop if it ends in a track's id" * _ends_in_id(numbers)
            raise PackError(
                f"{where}: it has {count + 1} numbers, but a row is {forms}; correct it{track}"
            )

    def _weigh(self, numbers: Row, where: str) -> None:
        """Gathers the signs that a polygon is in truth a box with keypoints."""
        x, y, width, height, *rest = numbers
        flags = set(rest[2::3])
        threes = len(rest) % 3 == 0 and flags <= {0, 1, 2}
        if threes and (2 in flags or (len(rest) % 2 and len(rest) > 3)) and max(x, y) < _FAR:
            raise PackError(
                f"{where}: this is a box with keypoints; "
                f"set kpt_shape: [{len(rest) // 3}, 3] in the data file or the recipe"
            )
        self._lengths.add(len(numbers))
        if len(self._lengths) > 1:
            return

        def inside(u: float, v: float) -> bool:
            return abs(u - x) <= 0.6 * width and abs(v - y) <= 0.6 * height

        step = 3 if threes else 2
        self._pose = self._pose[0] or where, min(step, self._pose[1])
        points = [p for p in zip(rest[::step], rest[1::step], strict=False) if max(p) > 0]
        whole = not _overhangs(numbers[:4])
        # A polygon's second corner lies near its first; a box's size need not lie near its centre.
        self._signs.append((whole and all(inside(*p) for p in points), not inside(width, height)))


def _keypoints(numbers: Row, each: int, where: str) -> list[tuple[float, ...]]:
    points: list[tuple[float, ...]] = []
    for start in range(0, len(numbers), each):
        x, y, *flag = numbers[start : start + each]
        visible = flag[0] if flag else 2 * (min(x, y) >= 0 and max(x, y) > 0)
        if not 0 <= visible <= 2:
            raise PackError(f"{where}: a keypoint's visibility is {visible:g}; write 0, 1 or 2")
        points.append((x, y, visible) if visible else (0, 0, 0))
    return points


def _numbers(words: list[str]) -> Row | None:
    """A fraction may have a comma, as tools write it in many countries."""
    try:
        numbers = tuple(float(word.replace(",", ".")) for word in words)
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers)) else None


def _ends_in_id(numbers: Row) -> bool:
    return len(numbers) > 4 and numbers[-1] >= 1 and numbers[-1].is_integer()


def are_tracked(rows: Iterable[tuple[str, Row]], pose: int | None, findings: Findings) -> bool:
    """Tells a tracker's rows, which end in a confidence and a track's id, from polygons.

    `rows` come with their places. `pose` is the length of a box with keypoints, if any.
    It reads on only while each row is a prediction. Those of no track have just a confidence.
    """
    first, sure, boxes = "", False, True
    for where, numbers in rows:
        extra = len(numbers) - pose if pose else 2 - len(numbers) % 2
        if extra == 2 and len(numbers) >= 6 and _ends_in_id(numbers) and 0 < numbers[-2] <= 1:
            first = first or where
            sure |= bool(pose) or numbers[-1] > 1  # no point lies that far below a picture
            boxes &= len(numbers) == 6 and min(numbers[2:4]) > 0 and not _overhangs(numbers[:4])
        elif extra != 1 or len(numbers) < 5 or not 0 < numbers[-1] <= 1:
            return False
    if first and boxes and not sure:
        findings.add("rows_like_tracks", f"{first}: a box, a confidence and 1, or a triangle")
    return sure


def _overhangs(box: Row) -> bool:
    x, y, width, height = box
    return max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) >= 0.51
