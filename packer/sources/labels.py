"""Turns class names into labels."""

import re
from collections.abc import Iterable
from decimal import Decimal

from packer.sources.context import SourceContext
from reader.format.manifest import Field

LABEL = Field("label", "int64")


def whole_number(name: str) -> int | None:
    """Spreadsheets write 3 as 3.0, 3,0 or 3.00E+00. 3,000 is ambiguous, and so a name."""
    if not re.fullmatch(r"[-+]?[0-9]{1,18}([.,]0{1,2}|([.,][0-9]+)?[eE]\+[0-9]{1,2})?", name):
        return None
    number = Decimal(name.replace(",", "."))
    return int(number) if number == int(number) and abs(number) < 2**62 else None


def labels_of(
    names: Iterable[str], numbers: bool, context: SourceContext
) -> tuple[dict[str, int], dict[int, str]]:
    """Each name's label and each label's name: its own number, or its rank as in ImageFolder."""
    ranked = sorted(set(names))
    if numbers:
        labels = {name: whole_number(name) or 0 for name in ranked}
        classes = {label: str(label) for label in sorted(labels.values())}
    else:
        labels = {name: rank for rank, name in enumerate(ranked)}
        classes = dict(enumerate(ranked))
    if context.like and context.like.classes:
        own = {name: (label, classes[label]) for name, label in labels.items()}
        return context.labels_like(own, set(own)), context.like.classes
    return labels, classes
