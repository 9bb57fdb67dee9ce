"""Turns what a source calls each sample into its label: a class's number, or a score."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.recipe.key_types import Classes
from packer.sources.context import SourceContext
from packer.sources.labels import doubts
from packer.sources.labels.numbers import SPREADSHEET_ERROR, are_codes, is_whole, number, numbers_of
from packer.sources.paths.file_sets import names_listed
from packer.sources.paths.listing import composed
from reader.format.manifest import Field

LABEL = Field("label", "int64")
SCORE = Field("array", "float32")
NO_VALUE = {"", "nan", "#n/a", "n/a"}  # in lower case
_CLASSES = ("source", "classes")


class Labels(NamedTuple):
    values: Mapping[str, float]  # by name
    classes: dict[int, str]
    field: Field = LABEL
    ranked: bool = False  # so that they depend on which other names there are


def missing_among(cells: Iterable[str], classes: Collection[str]) -> set[str]:
    """The cells of a column of labels that give none. `classes` are those that the recipe lists."""
    unlisted = set(cells).difference(classes)
    missing = {cell for cell in unlisted if cell.lower() in NO_VALUE}
    if classes:
        return missing | set(filter(doubts.PLACEHOLDER.fullmatch, unlisted))
    errors = set(filter(SPREADSHEET_ERROR.fullmatch, unlisted))
    numbers = all(number(cell) is not None for cell in unlisted - missing - errors)
    return missing | errors if numbers else missing


def of_cells(
    cells: Collection[str], given: Classes, where: str, decimal_comma: bool, context: SourceContext
) -> Labels:
    """The labels of a table's column, whose cells are numbers or names."""
    if given is not UNSET:
        return listed(cells, given, context)
    theirs = set(context.like.classes.values()) if context.like else set()
    names = are_codes(cells) or (are_codes(theirs) and theirs.issuperset(cells))
    numbers = None if names else numbers_of(cells, where, decimal_comma)
    return numbered(numbers, context) if numbers else ranked(cells, context, in_cells=True)


def declared(
    names: Sequence[str], cells: Iterable[str], given: Classes, context: SourceContext
) -> Labels:
    """The labels of cells that are places in the data's own list of classes.

    The recipe's `classes` may put those names in another order, or give each place a new one.
    """
    classes = dict(enumerate(map(composed, names)))
    places = {cell: int(cell) for cell in cells}
    if given is UNSET:
        return _like(places, classes, context)
    if set(classes.values()).isdisjoint(given_classes(given, context).values()):
        return listed(places, given, context)
    labels = listed({classes[place] for place in places.values()}, given, context)
    return labels._replace(values={cell: labels.values[classes[at]] for cell, at in places.items()})


def ranked(names: Iterable[str], context: SourceContext, in_cells: bool = False) -> Labels:
    """Each name's rank as text, as in ImageFolder."""
    classes = dict(enumerate(sorted(set(names))))
    check_twins(classes.values(), context)
    labels = {name: label for label, name in classes.items()}
    if context.like and context.like.classes:
        return _like(labels, classes, context)
    doubts.check_placeholders(labels, context)
    doubts.check_combined(labels, in_cells, context)
    return Labels(labels, classes, ranked=True)


def numbered(numbers: Mapping[str, Decimal], context: SourceContext) -> Labels:
    """Each name's own number. Unless all are whole, they are scores and there are no classes."""
    like_scores = context.like and context.like.fields.get("label") == SCORE
    if like_scores or not all(map(is_whole, numbers.values())):
        return Labels({name: float(value) for name, value in numbers.items()}, {}, SCORE)
    values = {name: int(value) for name, value in numbers.items()}
    return _like(values, {label: str(label) for label in sorted(values.values())}, context)


def given_classes(given: Classes, context: SourceContext) -> dict[int, str]:
    """The recipe's `classes`."""
    if isinstance(given, str):
        given = tuple(names_listed(given, "classes", context))
    return numbered_names(given or ())


def numbered_names(names: Sequence[str] | dict[int, str]) -> dict[int, str]:
    pairs = sorted(names.items()) if isinstance(names, dict) else enumerate(names)
    return {label: composed(name) for label, name in pairs}


def listed(names: Iterable[str], given: Classes, context: SourceContext) -> Labels:
    """By the recipe's `classes`. The samples name their classes, or else give their labels."""
    key, names, classes = _CLASSES, set(names), given_classes(given, context)
    by_name = {name: label for label, name in classes.items()}
    by_label = {name: int(value or 0) for name in names if (value := number(name)) in classes}
    if len(by_label) == len(names) and (isinstance(given, dict) or not names <= by_name.keys()):
        return _like(by_label, classes, context)
    spelt = context.respelled(names, by_name)
    names -= spelt.keys()
    if unknown := sorted(names - by_name.keys() - by_label.keys() or names - by_name.keys()):
        advice = text.suggestion(unknown[0], by_name) or "; add them"
        if by_label and not isinstance(given, dict):
            advice = f"; a list counts from 0, so write {{1: {classes[0]}, ...}} to count from 1"
        raise RecipeError(f"it lacks {text.some([*map(repr, unknown)])}{advice}", key)
    if len(by_name) < len(classes):
        twice = next(name for label, name in classes.items() if by_name[name] != label)
        raise RecipeError(f"{twice!r} is there twice, so the name cannot tell which is meant", key)
    values = {name: by_name[spelt.get(name, name)] for name in (*names, *spelt)}
    return _like(values, classes, context)


def _like(values: dict[str, int], classes: dict[int, str], context: SourceContext) -> Labels:
    if not (context.like and context.like.classes):
        return Labels(values, classes)
    named = {name: (label, classes[label]) for name, label in values.items()}
    return Labels(context.labels_like(named, set(named)), context.like.classes)


def check_twins(names: Iterable[str], context: SourceContext) -> None:
    """Finds names that differ only in case, spacing or the order of their words."""
    seen: dict[tuple[str, ...], str] = {}
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold()
        folded = "".join(filter(str.isprintable, folded)).strip(" .,;:")
        folded = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", folded)
        key = tuple(sorted(re.split(r"\s*[,;|]\s*", folded)))
        if len(name) > 1 and seen.setdefault(key, name) != name:  # a and A are two characters
            context.findings.add("class_twins", f"{seen[key]!r} and {name!r}")


def ranks_differ(names: Collection[str]) -> bool:
    """Whether the names are numbers that their ranks as text would misrepresent."""
    values = [value for name in sorted(names) if (value := number(name)) is not None]
    if len(values) < len(names) or are_codes(names):
        return False
    return values != sorted(values) or not all(map(is_whole, values))
