"""The three levels of a finding."""

from typing import Literal, NamedTuple


class FindingKind(NamedTuple):
    level: Literal["stop", "warning", "note"]
    found: str
    action: str  # what the build does about it; for a stop, once the recipe accepts it
    remedies: tuple[str, ...] = ()


def stop(found: str, action: str, *remedies: str) -> FindingKind:
    """The files have two readings, or the recipe would give wrong values. Nothing is published.

    Each remedy is a sentence with the recipe's line for one reading. A word such as `$field` in it
    is filled in from the `words` of `Findings.add`, and else stands as FIELD.
    """
    return FindingKind("stop", found, action, remedies)


def warning(found: str, action: str) -> FindingKind:
    """The pack is true to the files, but their quality is in doubt. It fails a strict build."""
    return FindingKind("warning", found, action)


def note(found: str, action: str) -> FindingKind:
    """The files were read rightly, or as the recipe asks."""
    return FindingKind("note", found, action)
