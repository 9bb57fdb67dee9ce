"""Class names that one split spells otherwise than another: Bee for bee, or sea_lion."""

import re
from collections import Counter
from collections.abc import Collection


def respelled(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each name that is not `known`, the known one that differs only in case or spacing.

    There is none where either side has two such spellings, since it may tell classes apart by them.
    """
    names, known = set(names), set(known)
    ours, theirs = Counter(map(_folded, names)), Counter(map(_folded, known))
    meant = {_folded(name): name for name in known}
    return {
        name: meant[key]
        for name in sorted(names - known)
        if len(name) > 1 and ours[key := _folded(name)] == theirs[key] == 1  # a is not A
    }


def near_miss(names: Collection[str], known: Collection[str]) -> str:
    """Words for an error about unknown names, if one is all but known."""
    meant = {_folded(name): name for name in sorted(known)}
    for name in names:
        if other := meant.get(_folded(name)):
            return f"; {name!r} and {other!r} differ only in letter case or spacing"
    return ""


def _folded(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.casefold())
