"""A sample's instances: a table with a row for each, and their numbers on the picture."""

from collections.abc import Iterator

import numpy as np

from packer import text
from packer.commands.look import tags, tones
from packer.commands.look.scene import Scene
from packer.commands.report.census import Census
from packer.commands.report.classes import swatch
from packer.commands.report.words import safe
from packer.text import counted
from reader.format.manifest import Field

_MOST_ROWS, _MOST_POINTS, _MOST_NUMBERS = 1000, 2000, 8  # the last of one cell
_ORDER = ("label", "boxes", "instance_masks", "keypoints")
# In pixels: a number's width and height, and how far its middle lies out from a corner
_NUMBER, _OUT = np.array([21, 17]), np.array([5, 8.5])
_PHONE = 350  # pixels: the width of the picture there
_SMALL = 6  # an instance with less than the area of so many numbers must not lie under one
_GRAZED = 0.1  # the share of it that may
# The top left comes last, since the tags of classes prefer it.
_CORNERS = np.array([(0, 3), (2, 3), (2, 1), (0, 1)])  # of x1, y1, x2, y2
_OUTWARDS = np.where(_CORNERS < 2, -1, 1)


class Instances:
    def __init__(self, scene: Scene, census: Census) -> None:
        self._scene, self._census = scene, census
        each = [(name, field) for name, field in scene.fields.items() if field.per_instance]
        ranks = {kind: rank for rank, kind in enumerate(_ORDER)}
        self._fields = dict(sorted(each, key=lambda pair: ranks.get(pair[1].kind, len(ranks))))
        self._count = len(scene.sample[each[0][0]]) if each else 0
        self._listed = range(min(self._count, _MOST_ROWS))
        self._places = {n: place for n in self._listed if (place := self._place(n))}

    def _place(self, number: int) -> list[float]:
        """x1, y1, x2, y2 in percent of the picture: of its box, else its mask or its keypoints."""
        scene = self._scene
        points: np.ndarray = np.zeros((0, 2))
        if name := scene.first_of("boxes"):
            points = scene.sample[name][number].reshape(2, 2)
        if not len(points) and (name := scene.first_of("instance_masks")):
            points = np.argwhere(scene.sample[name][number])[:, ::-1] + 0.5
        if not len(points) and (name := scene.first_of("keypoints")):
            keypoints = scene.sample[name][number]
            points = keypoints[keypoints[:, 2] > 0, :2]
        if not (len(points) and np.isfinite(points).all()):
            return []
        ends = np.array([points.min(axis=0), points.max(axis=0)])
        shares = ends / scene.sample[scene.grid].shape[1::-1]
        return list((100 * shares.clip(0, 1)).round(2).ravel().tolist())

    def numbers(self) -> Iterator[str]:
        """As text over the picture, which stays legible however small that is shown."""
        if not self._places:
            return
        labels = self._scene.labels
        yield '<span class="numbering" aria-hidden="true"><i hidden></i>'
        for (number, place), corner in zip(self._places.items(), self._corners(), strict=True):
            (left, top, right, bottom), (at, crowded) = place, corner
            (x, y), (across, down) = np.take(place, _CORNERS[at]), _OUT * _OUTWARDS[at]
            colour = tones.colour(labels[number] if len(labels) == self._count else number)
            ground, ink = (bytes(one(colour)).hex() for one in (tags.ground, tags.ink))
            style = f"--x:{x:g}% + {across:g}px;--y:{y:g}% + {down:g}px;"
            style += f"background:#{ground};color:#{ink}"
            inset = f"{top:g}% {100 - right:.2f}% {100 - bottom:.2f}% {left:g}%"
            facts = f'data-instance="{number}" data-inset="{inset}"' + ' class="crowded"' * crowded
            yield f'<b {facts} style="{style}">{number}</b>'
        yield "</span>"

    def _corners(self) -> Iterator[tuple[int, bool]]:
        """The corner at which each number hides least on a phone, and whether it hides anything."""
        height, width = self._scene.sample[self._scene.grid].shape[:2]
        size = np.array([_PHONE, _PHONE * height / width])
        boxes = np.array([*self._places.values()]) / 100 * np.tile(size, 2)
        kept_clear = boxes[(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) < _SMALL * _NUMBER.prod()]
        for box in boxes:
            middles = (box[_CORNERS] + _OUT * _OUTWARDS).clip(_NUMBER / 2, size - _NUMBER / 2)
            spots = np.hstack([middles - _NUMBER / 2, middles + _NUMBER / 2])
            hidden = _covered(spots, kept_clear)
            best = int(np.lexsort([hidden, _covered(spots, box[None]) > _GRAZED])[0])
            kept_clear = np.vstack([kept_clear, spots[best]])
            yield best, bool(hidden[best] > _GRAZED)

    def table(self) -> Iterator[str]:
        if not self._count:
            yield "<p><i>No instances.</i></p>" * bool(self._fields)
            return
        first = f"The first {_MOST_ROWS:,} of " * (self._count > _MOST_ROWS)
        boxes = " Boxes are x1, y1, x2, y2." * bool(self._scene.first_of("boxes"))
        choose = " Choose a number to see it in the picture." * bool(self._places)
        yield f"<p>{first}{counted(self._count, 'instance')}.{boxes}{choose}</p>"
        yield '<div class="instances scrolls" tabindex="0" role="group" aria-label="Instances">'
        heads = "".join(f"<th>{safe(name)}</th>" for name in self._fields)
        yield f"<table><thead><tr><th>#</th>{heads}</tr></thead><tbody>"
        for number in self._listed:
            button = f'<button data-instance="{number}" aria-pressed="false">{number}</button>'
            yield f'<tr><th scope="row">{button if number in self._places else number}</th>'
            yield from (f"<td>{self._cell(name, number)}</td>" for name in self._fields)
            yield "</tr>"
        yield "</tbody></table></div>"

    def _cell(self, name: str, number: int) -> str:
        field, value = self._fields[name], self._scene.sample[name][number]
        if name == self._census.label:
            label = int(value)
            words = f"{safe(self._census.name_of(label))} ({label})"
            return f'<div class="words">{swatch(tones.colour(label))}{words}</div>'
        if field.kind == "text":
            return f'<div class="words">{safe(value)}</div>'
        if field.kind == "instance_masks":
            return counted(int(np.count_nonzero(value)), "pixel")
        if field.kind == "keypoints":
            return _keypoints(field, value, listed=number * len(value) < _MOST_POINTS)
        if field.kind == "boxes":
            start, end = _coordinates(value[:2]), _coordinates(value[2:])
            return f'<div class="corners"><span>{start},</span> <span>{end}</span></div>'
        return text.some(list(np.ravel(value)), _MOST_NUMBERS)


def _covered(spots: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each spot, the largest share of any box that lies under it."""
    starts, ends = boxes[:, :2], np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    shared = np.minimum(spots[:, None, 2:], ends) - np.maximum(spots[:, None, :2], starts)
    return np.asarray((shared.clip(0) / (ends - starts)).prod(axis=2).max(axis=1, initial=0))


def _coordinates(values: np.ndarray) -> str:
    return ", ".join(np.format_float_positional(value, 2, trim="-") for value in values)


def _keypoints(field: Field, points: np.ndarray, listed: bool) -> str:
    labelled = np.flatnonzero(points[:, 2] > 0).tolist()
    summary = f"{len(labelled)} of {len(points)}"
    if not (labelled and listed):
        return summary
    names = dict(enumerate(field.keypoint_names))
    lines = (f"<div>{safe(names.get(k, k))}: {_coordinates(points[k])}</div>" for k in labelled)
    return f"<details><summary>{summary}</summary>x, y, visibility{''.join(lines)}</details>"
