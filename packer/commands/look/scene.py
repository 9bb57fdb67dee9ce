"""What is drawn of one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reader.format.manifest import Field

_MOST_FRAMES = 8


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

    def first_of(self, kind: str) -> str | None:
        return next((name for name, field in self.fields.items() if field.kind == kind), None)

    @property
    def labels(self) -> list[int]:
        label = self.first_of("label")
        return np.ravel(self.sample[label]).tolist() if label else []


def clip_of(frames: Sequence[Scene]) -> Scene:
    """Of a long clip, frames from its start to its end."""
    chosen = np.linspace(0, len(frames) - 1, min(len(frames), _MOST_FRAMES)).round().astype(int)
    views = [
        replace(view, tag=f"frame {number} {view.tag}".strip())
        for number in chosen.tolist()
        for view in frames[number].views or [frames[number]]
    ]
    return replace(frames[len(frames) // 2], views=views)
