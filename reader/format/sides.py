"""Which names change places in a mirror, such as left_eye and right_eye."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reader.format.manifest import Manifest

_OTHER = {"left": "right", "l": "r", "lt": "rt", "lh": "rh"}
_OTHER |= {right: left for left, right in _OTHER.items()}
_PAIRED = "kidney|lung|adrenal|parotid|femur|hip|breast|eye|lens|hand|arm|leg|foot"
_SIDE = rf"left|right|\b[lr](?={_PAIRED})"
_LETTERS = r"\b[lr][th]?\b"

# A mirror from top to bottom makes a right hand of a left one, but an arrow still points left.
_DIRECTION = re.compile(r"turn|arrow|keep|ahead|curve|bend|lane|swipe|look|facing|steer|\bgo\b")
# The left and right parts of these differ in build, so that a mirror turns neither into the other.
_UNLIKE = re.compile(r"atri(um|a|al)\b|coronar|hepat|liver|heart|cardi|(?<!lateral )ventric")


class Twins(NamedTuple):
    """The classes that change places in a mirror, such as left kidney and right kidney."""

    labels: np.ndarray  # sorted
    mirrored: np.ndarray  # what each of them becomes
    fields: frozenset[str]  # those whose values, or places in a vector, are such classes
    direction: str  # the name of one that is a direction, such as turn left, if there is any

    @classmethod
    def of(cls, manifest: Manifest) -> "Twins | None":
        named = {" ".join(_words(name)): label for label, name in manifest.classes.items()}
        lettered = {re.sub(r"\b[a-z]\b", "?", n) for n in named if re.search(r"\b[a-km-qs-z]\b", n)}
        pairs, direction = {}, ""
        for name, label in named.items():
            is_letter = " " not in name or re.sub(r"\b[a-z]\b", "?", name) in lettered
            marks = _SIDE if is_letter else f"{_SIDE}|{_LETTERS}"
            twin = named.get(re.sub(marks, lambda side: _OTHER[side[0]], name), label)
            if twin != label and not _UNLIKE.search(name):
                pairs[label] = twin
                direction = manifest.classes[label] if _DIRECTION.search(name) else direction
        if not pairs:
            return None
        labels, mirrored = np.array(sorted(pairs.items()), np.int64).T
        return cls(labels, mirrored, _with_classes(manifest), direction)

    def swapped(self, labels: np.ndarray) -> np.ndarray:
        at = self.labels.searchsorted(labels).clip(max=len(self.labels) - 1)
        return np.where(self.labels[at] == labels, self.mirrored[at], labels).astype(labels.dtype)


def _with_classes(manifest: Manifest) -> frozenset[str]:
    """A pack has one set of classes: its labels', or else its masks'."""
    fields, keys = manifest.fields, manifest.settings.get("fields", {})
    masks = [name for name, field in fields.items() if field.kind == "mask"]
    named = [name for name in masks if keys.get(name, {}).keys() & {"classes", "colors"}]
    labels = [name for name, field in fields.items() if field.kind == "label"]
    vector = "label" in fields and fields["label"].shape == (max(manifest.classes) + 1,)
    return frozenset(named or labels or ["label"] * vector or masks)


def order_by_names(names: Sequence[str]) -> tuple[int, ...]:
    """For each keypoint, the one that takes its place: left_eye's is right_eye, finL's finR.

    Empty if the names do not tell.
    """
    places = {" ".join(_words(name)): place for place, name in enumerate(names)}
    if len(places) < len(names):
        return ()
    order = []
    for name, place in places.items():
        twin = next((places[twin] for twin in _twins(name) if twin in places), place)
        if twin == place and {"left", "right"} & set(name.split()):
            return ()
        order.append(twin)
    if any(order[twin] != place for place, twin in enumerate(order)):
        return ()
    if order == sorted(order) and _may_be_sides(list(places)):
        return ()
    return tuple(order)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def _twins(name: str) -> list[str]:
    """What the other side may be called, the likeliest first."""
    marks = (r"left|right|\b[lr]\b", r"left|right", r"^[lr]", r"[lr]$", r"(?<=\b\w)[lr]\b")
    twins = (re.sub(mark, lambda side: _OTHER[side[0]], name) for mark in marks)
    return [twin for twin in twins if twin != name]


def _may_be_sides(names: list[str]) -> bool:
    """Whether there are names such as eye1 and eye2, oeil_gauche and oeil_droit, or a and b."""
    if len(names) < 2:
        return False
    stems = [
        (place, *words[:place], *words[place + 1 :])
        for words in map(str.split, names)
        for place in range(len(words))
        if len(words) > 1 or len(words[0]) == 1 or words[0].isdecimal()
    ]
    return len(set(stems)) < len(stems) or not all(map(str.isascii, names))
