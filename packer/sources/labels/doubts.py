"""Finds class names that are hardly meant as classes of their own."""

import json
import re
from collections.abc import Callable, Collection, Iterable

from packer.sources.context import SourceContext
from packer.sources.labels.numbers import SPREADSHEET_ERROR

PLACEHOLDER = re.compile(rf"NA|<NA>|(?i:null)|[-?]+|{SPREADSHEET_ERROR.pattern}")
PYTHON_LIST = re.compile(r"\[.*\]")
_MOST_SHOWN = 100  # classes

SortKey = Callable[[str], str | tuple[bool, int | str]]  # by which class names are ranked


def as_recipe_value(names: Iterable[str], key: SortKey = str) -> str:
    """What to write after `classes:`. Too many for a message are left to a file."""
    every = sorted(names, key=key)
    return json.dumps(every, ensure_ascii=False) if len(every) <= _MOST_SHOWN else "classes.txt"


def check_placeholders(names: Collection[str], context: SourceContext) -> None:
    doubtful = [name for name in names if PLACEHOLDER.fullmatch(name)]
    others = set(names).difference(doubtful)
    words = {"classes": as_recipe_value(names), "others": as_recipe_value(others)}
    # Among signs or characters, - and ? are two more. So is NA among codes such as EU and AS.
    signs = any(not re.search(r"\w", name) for name in others) or (
        len(others) >= 10 and all(len(name) == 1 for name in others)
    )
    codes = bool(others) and all(re.fullmatch("[A-Z]{2}", name) for name in others)
    for name in doubtful:
        if not ((signs and len(name) == 1) or (codes and name == "NA")):
            context.findings.add("class_placeholder", repr(name), words=words)


def check_combined(names: Collection[str], in_cells: bool, context: SourceContext) -> None:
    """A folder's name counts only if punctuation joins other classes in it."""
    known, marks = set(names), {}
    for name in names:
        bare = re.sub(r"""^[\[({]|[\])}]$|['"]""", "", name)
        parts = re.split(r"\s*[,;|+&]\s*", bare)
        listed = re.search(r"\w\s*\|\s*\w", name) or (PYTHON_LIST.fullmatch(name) and "," in name)
        if (len(parts) > 1 and known.issuperset(parts)) or (in_cells and listed):
            marks[name] = next(mark for mark in "|;,+&" if mark in name)
    # "baseball bat" beside "baseball" and "bat" is chance, unless most such names are made so.
    spaced = [name for name in names if in_cells and " " in name and name not in marks]
    joined = [name for name in spaced if known.issuperset(name.split())]
    if 2 * len(joined) > len(spaced):
        marks |= dict.fromkeys(joined, " ")
    classes = as_recipe_value(names)
    for name, mark in marks.items():
        context.findings.add("class_combined", repr(name), words={"mark": mark, "classes": classes})
