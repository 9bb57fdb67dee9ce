"""From plain values to frozen keys, with errors that say what to write."""

import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec.inspect import Metadata, StructType, Type, UnionType

from packer import text
from packer.errors import RecipeError
from packer.recipe.keys import SOURCE_TYPES, Recipe
from packer.recipe.yaml_parsing import KeyPath

T = TypeVar("T")


def plain(value: object) -> Any:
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
    keys = _keys_of(msgspec.inspect.type_info(model), values)
    for name, number in re.findall(r"\.(\w+)|\[(\d+)\]", place.partition("[...]")[0]):
        key, values = (*key, name or int(number)), values[name or int(number)]
        keys = _keys_of(keys[name], values) if name in keys else {}
    raise _worded(problem, (*under, *key), values, set(keys))


def _keys_of(kind: Type, value: object) -> dict[str, Type]:
    """The keys that a mapping of this type may have, each with its own type."""
    if isinstance(kind, Metadata):
        return _keys_of(kind.type, value)
    if isinstance(kind, UnionType):
        return next(filter(None, (_keys_of(member, value) for member in kind.types)), {})
    tag = value.get("type") if isinstance(value, dict) else None
    if isinstance(kind, StructType) and kind.tag in (None, tag):
        return {field.encode_name: field.type for field in kind.fields}
    return {}


def _worded(problem: str, key: KeyPath, value: object, beside: set[str]) -> RecipeError:
    """`beside` are the keys that may stand in `value`."""
    hints, top = _vocabulary()
    if found := re.match("Object contains unknown field `(.*)`", problem, re.DOTALL):
        level = "at the top level" if found[1] in top else "under another key or source type"
        elsewhere = f"; it belongs {level}" if found[1] in hints else ""
        advice = elsewhere or text.suggestion(found[1], beside)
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
        advice = "" if value is None or isinstance(value, list) else "; put it in quotes"
    return RecipeError(f"expected {expected}, got {shown}{advice}", key or ("recipe",))


def schema() -> dict[str, Any]:
    return msgspec.json.schema(Recipe)


@cache
def _vocabulary() -> tuple[dict[str, str], set[str]]:
    """Each key's hint, and the keys of the top level."""
    models = schema()["$defs"]
    groups = [models.pop("Recipe")["properties"], *(m["properties"] for m in models.values())]
    hints = {key: spec.get("description", "") for group in groups for key, spec in group.items()}
    return hints | {"type": SOURCE_TYPES}, set(groups[0])
