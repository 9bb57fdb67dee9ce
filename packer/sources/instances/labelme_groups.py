"""Which of a LabelMe file's shapes make one instance, and which points are its keypoints."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec import UNSET

from packer.recipe.instance_keys import LabelMe
from packer.sources.context import SourceContext
from packer.sources.instances.labelme_shapes import Shape, extent


@dataclass
class Group:
    """The shapes of one instance, by their numbers in the file."""

    shapes: dict[int, Shape] = field(default_factory=dict)
    keypoints: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def first(self) -> Shape:
        return next(iter(self.shapes.values()))

    def is_all(self, kind: str) -> bool:
        return all(shape.shape_type == kind for shape in self.shapes.values())


class Grouper:
    """Groups the shapes of one set's files. Call `finish` after the last."""

    def __init__(self, source: LabelMe, context: SourceContext) -> None:
        self._choice, self._context = source.keypoints, context
        self.names: set[str] = set()  # of the keypoints
        self._loose: dict[str, str] = {}  # the labels of points that are instances, and a place
        self._count = 0  # of those points
        self._boxed: list[str] = []  # those that are the only one of their label in a rectangle

    def groups(self, shapes: dict[int, Shape], file: str) -> list[Group]:
        by_key: dict[object, Group] = defaultdict(Group)
        for number, shape in shapes.items():
            key = number if shape.group_id is None else (shape.label, shape.group_id)
            by_key[key].shapes[number] = shape
        groups = list(by_key.values())
        points = [group for group in groups if group.is_all("point")]
        if self._choice == "none" or not points:
            return groups
        hosts = [(group, extent(group.shapes)) for group in groups if not group.is_all("point")]
        by_id = defaultdict(list)
        for host in hosts:
            by_id[host[0].first.group_id].append(host)
        sharing = Counter(point.first.group_id for point in points)
        loose: dict[tuple[int, str], list[str]] = defaultdict(list)  # by rectangle and label
        for point in points:
            where, group_id = f"{file}: shape {next(iter(point.shapes))}", point.first.group_id
            if group_id is not None and by_id[group_id]:
                self._attach(point, by_id[group_id], where)
            elif self._choice == "inside":
                self._attach(point, hosts, where)
            elif group_id is not None and sharing[group_id] > 1:
                self._context.findings.add("label_unread", f"{where}: its group has only points")
            else:
                self._count += 1
                self._loose.setdefault(point.first.name, where)
                for host_group in _around(point, hosts)[:1]:
                    if host_group.is_all("rectangle") and host_group.first.name != point.first.name:
                        loose[id(host_group), point.first.name].append(where)
        self._boxed += [places[0] for places in loose.values() if len(places) == 1]
        return [group for group in groups if group.shapes]

    def finish(self) -> None:
        if self._choice is not UNSET:
            return
        if named := sorted(self.names & self._loose.keys()):
            detail = f"{self._loose[named[0]]}: {named[0]} is a keypoint elsewhere"
            self._context.findings.add("points_ungrouped", detail)
        elif len(self._boxed) > self._count / 2:
            self._context.findings.add("points_ungrouped", f"{self._boxed[0]}, in a rectangle")

    def _attach(self, point: Group, hosts: list[tuple[Group, list[float]]], where: str) -> None:
        """Moves the point into the instance that it belongs to, if that can be told."""
        name = point.first.name
        chosen = [hosts[0][0]] if len(hosts) == 1 else _around(point, hosts)
        if len(chosen) != 1:
            problem = f"{name} lies in {len(chosen)} shapes; give it and its own one group_id"
        elif len(point.shapes) > 1 or name in chosen[0].keypoints:
            problem = f"its instance has several keypoints named {name}"
        else:
            chosen[0].keypoints[name] = point.first.points[0]
            point.shapes.clear()
            self.names.add(name)
            return
        self._context.findings.add("label_unread", f"{where}: {problem}")


def _around(point: Group, hosts: list[tuple[Group, list[float]]]) -> list[Group]:
    x, y = point.first.points[0]
    return [group for group, box in hosts if box[0] <= x <= box[2] and box[1] <= y <= box[3]]
