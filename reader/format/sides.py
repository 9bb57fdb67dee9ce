"""Which names change places in a mirror, such as left_eye and right_eye."""

import re
from collections.abc import Sequence

_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}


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
