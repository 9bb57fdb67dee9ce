"""From plain values to frozen keys, with errors that say what to write."""

import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec

from packer import text
from packer.errors import RecipeError
from packer.recipe.keys import Recipe
from packer.recipe.yaml_parsing import KeyPath

T = TypeVar("T")


def plain(value: Any) -> Any:
    """Python values as a YAML file would give them."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def convert(values: Any, model: type[T], under: KeyPath = ()) -> T:
    try:
        return msgspec.convert(values, model, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
    key: KeyPath = ()
    for name, number in re.findall(r"\.(\w+)|\[(\d+)\]", place.partition("[...]")[0]):
        key, values = (*key, name or int(number)), values[name or int(number)]
    raise _worded(problem, (*under, *key), values)


def _worded(problem: str, key: KeyPath, value: Any) -> RecipeError:
    hints, groups = _vocabulary()
    if found := re.match("Object contains unknown field `(.*)`", problem, re.DOTALL):
        # The keys that may stand here: those of the model that knows most of the others.
        beside = max(groups, key=lambda keys: len(keys & value.keys())) if key else groups[0]
        level = "at the top level" if found[1] in groups[0] else "under another key or source type"
        elsewhere = f"; it belongs {level}" if found[1] in hints else ""
        advice = elsewhere or text.suggestion(found[1], beside) or text.suggestion(found[1], hints)
        advice = advice or f"; the keys here are {', '.join(sorted(beside))}"
        return RecipeError(f"unknown key{advice}", (*key, found[1]))
    if found := re.match("Object missing required field `(.*)`", problem):
        return RecipeError(f"this key is missing; give {hints[found[1]]}", (*key, found[1]))
    name = next((part for part in reversed(key) if part in hints), None)
    expected = hints.get(str(name), "a mapping of keys")
    if not problem.startswith(("Expected", "Invalid", "Integer", "Number")):
        return RecipeError(problem, key)
    shown, advice = repr(value)[:80], ""
    if isinstance(value, dict):
        advice = f" ({problem})"
    elif pair := re.fullmatch(r"\W*(\d+)\s*[x,\u00d7 ]\s*(\d+)\W*", str(value)):
        advice = f"; write [{pair[1]}, {pair[2]}]" if isinstance(value, str) else ""
    elif "(" in shown and isinstance(value, str | list):
        advice = "; YAML has no tuples, so use square brackets"
    elif isinstance(value, str):
        advice = text.suggestion(value, re.findall(r"\w{3,}", expected))
    elif re.match(r"Expected `str\b", problem) and re.search("path|folder|name", expected):
        advice = "; put it in quotes"
    return RecipeError(f"expected {expected}, got {shown}{advice}", key or ("recipe",))


def schema() -> dict[str, Any]:
    return msgspec.json.schema(Recipe)


@cache
def _vocabulary() -> tuple[dict[str, str], list[set[str]]]:
    """Each key's hint, and the keys of each model, the recipe's own first."""
    models = schema()["$defs"]
    groups = [models.pop("Recipe")["properties"], *(m["properties"] for m in models.values())]
    hints = {key: spec.get("description", "") for group in groups for key, spec in group.items()}
    return hints | {"type": "coco, folder, pairs or triplets"}, [set(group) for group in groups]
