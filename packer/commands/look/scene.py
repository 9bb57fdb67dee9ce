"""What is drawn of one sample."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from reader.format.manifest import Field

Sample = Mapping[str, Any]  # by key: an array, a tensor, a number, text, or a list of such
_MOST_FRAMES = 8


class DrawnInstance(NamedTuple):
    number: int
    label: int | None
    name: str
    score: float | None
    crowd: bool

    @property
    def strength(self) -> float:
        """How opaque it is drawn. The least likely can still be seen."""
        return 1 if self.score is None else 0.2 + 0.8 * min(max(0, self.score), 1)


@dataclass
class Scene:
    """A sample and what each key is. Its images are (H, W, C) arrays in their fields' units."""

    sample: dict[str, Any]
    fields: Mapping[str, Field]
    classes: Mapping[int, str]
    grid: str  # the picture that instances lie on
    views: Sequence["Scene"] = ()  # a volume's planes or a clip's frames, drawn in its place
    # Of a view:
    tag: str = ""
    extent: tuple[float, float] | None = None  # its height and width, in mm
    edges: str = ""  # the patient's directions at its top and its right, such as AL
    # Of its annotations:
    named_masks: Collection[str] = ()  # the masks whose values `classes` names
    wanted: frozenset[int] = frozenset()  # the classes whose tags are placed first
    # Instance fields describe the same instances if they have the same entry here, or none.
    groups: Mapping[str, Hashable] = field(default_factory=dict)

    def first_of(self, kind: str) -> str | None:
        return next((name for name, field in self.fields.items() if field.kind == kind), None)

    @property
    def labels(self) -> list[int]:
        label = self.first_of("label")
        return np.ravel(self.sample[label]).tolist() if label else []

    def instances(self, name: str) -> list[DrawnInstance]:
        """What is known of each row of an instance field."""
        count = len(self.sample[name])

        def beside(key: str | None) -> list[Any]:
            known = key and key in self.fields and self.fields[key].per_instance
            if key and known and self.groups.get(key) == self.groups.get(name):
                return list(self.sample[key].tolist()) if self.sample[key].ndim == 1 else []
            return []

        labels, scores = beside(self.first_of("label")), beside("scores")
        crowds = [] if scores else beside("iscrowd")  # a model predicts none
        return [
            DrawnInstance(
                number,
                labels[number] if labels else None,
                str(self.classes.get(labels[number], labels[number])) if labels else "",
                scores[number] if scores else None,
                bool(crowds and crowds[number]),
            )
            for number in range(count)
        ]


def clip_of(frames: Sequence[Scene]) -> Scene:
    """Of a long clip, frames from its start to its end."""
    chosen = np.linspace(0, len(frames) - 1, min(len(frames), _MOST_FRAMES)).round().astype(int)
    views = [
        replace(view, tag=f"frame {number} {view.tag}".strip())
        for number in chosen.tolist()
        for view in frames[number].views or [frames[number]]
    ]
    return replace(frames[len(frames) // 2], views=views)
