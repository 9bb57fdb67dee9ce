"""Whether segmentations that name their segments give them the same numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence

_UNNAMED = re.compile(r"segment \d+")  # what an editor calls a segment that nobody has named


class SegmentNames:
    """Compares each file with the first that used a name or a number."""

    def __init__(self) -> None:
        self._numbers: dict[str, tuple[set[int], str]] = {}
        self._names: dict[int, tuple[set[str], str]] = {}

    def conflict(self, file: str, segments: Sequence[tuple[str, int]]) -> str | None:
        numbers, names, conflicts = defaultdict(set), defaultdict(set), []
        for written, number in segments:
            name = " ".join(written.casefold().replace("_", " ").split())
            numbers[name].add(number)
            if not _UNNAMED.fullmatch(name):
                names[number].add(name)
        for name, ours in numbers.items():
            theirs, other = self._numbers.setdefault(name, (ours, file))
            if not ours & theirs:
                conflicts.append(f"{name} is {min(ours)}, but {min(theirs)} in {other}")
        for number, called in names.items():
            earlier, other = self._names.setdefault(number, (called, file))
            if not called & earlier:
                conflicts.append(f"{number} is {min(called)}, but {min(earlier)} in {other}")
        return conflicts[0] if conflicts else None
