"""Loads a recipe, and words its errors: file, line, key and what to write."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from packer import text
from packer.errors import RecipeError
from packer.recipe import recipe_yaml
from packer.recipe.keys import FieldSettings, Recipe
from packer.recipe.recipe_yaml import KeyPath
from reader.errors import PackError

T = TypeVar("T")


@dataclass
class RecipeFile:
    """Where a recipe came from."""

    name: str = "recipe"
    folder: Path = field(default_factory=Path.cwd)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    default_output: Path | None = None

    def path(self, written: str) -> Path:
        """A path as a recipe writes it: relative to the recipe, with either kind of slash."""
        return Path(os.path.abspath(self.folder / os.path.expanduser(written.replace("\\", "/"))))

    def existing(self, written: str, key: KeyPath, folder: bool) -> Path:
        path = self.path(written)
        if not (os.path.isdir if folder else os.path.isfile)(path):
            beside = os.listdir(path.parent) if os.path.isdir(path.parent) else []
            advice = text.suggestion(path.name, set(beside) - {path.name})
            kind = "folder" if folder else "file"
            if os.path.exists(path):
                raise RecipeError(f"{path} is not a {kind}", key)
            raise RecipeError(
                f"there is no {kind} {path}{advice or '; paths are relative to the recipe'}", key
            )
        return path

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file, line and key in front of a `RecipeError` that names a key."""
        try:
            yield
        except RecipeError as error:
            if not error.key:
                raise
            known = [
                error.key[:n] for n in range(len(error.key) + 1) if error.key[:n] in self.lines
            ]
            line = f":{self.lines[known[-1]]}" if known else ""
            key = ".".join(map(str, error.key))
            raise RecipeError(f"{self.name}{line}: {key}: {error}") from None


def load(recipe: str | os.PathLike[str] | Mapping[str, Any]) -> tuple[Recipe, RecipeFile]:
    if isinstance(recipe, Mapping):
        values, origin = plain(recipe), RecipeFile()
    else:
        path, name = Path(os.path.abspath(recipe)), os.fspath(recipe)
        try:
            source = text.decode(path.read_bytes(), name)
        except OSError as error:
            raise RecipeError(f"cannot read the recipe {name}: {error.strerror}") from None
        except PackError as error:
            raise RecipeError(str(error)) from None
        if re.match(r'\s*\{\s*"(info|images|licenses|categories|annotations)"', source):
            raise RecipeError(f"{name} is a COCO file, not a recipe; a recipe names it as a source")
        values, lines = recipe_yaml.parse(source, name)
        origin = RecipeFile(name, path.parent, lines, path.with_suffix(".pack"))
    if not isinstance(values, dict):
        raise RecipeError(f"{origin.name}:1: a recipe is a mapping of keys, starting with source:")
    with origin.blamed():
        if isinstance(values.get("fields"), dict):  # msgspec's errors do not name a dict's key
            for name, settings in values["fields"].items():
                convert(settings, FieldSettings, ("fields", str(name)))
        return convert(values, Recipe), origin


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
