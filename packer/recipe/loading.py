"""Loads a recipe from a YAML file or a dict."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from packer import text
from packer.errors import RecipeError
from packer.recipe import yaml_parsing
from packer.recipe.conversion import convert, plain
from packer.recipe.keys import FieldSettings, Recipe, Volumes
from packer.recipe.origin import RecipeOrigin
from reader.errors import PackError


def load_recipe(
    recipe: str | os.PathLike[str] | Mapping[str, object],
) -> tuple[Recipe, RecipeOrigin]:
    if isinstance(recipe, Mapping):
        values, origin = plain(recipe), RecipeOrigin()
    else:
        path, name = Path(os.path.abspath(recipe)), os.fspath(recipe)
        if path.is_dir():
            raise RecipeError(
                f"{name} is a folder, not a recipe's YAML file; to repair a pack, run packer build "
                f"RECIPE -o {name}, and to write a recipe for data, packer init {name}"
            )
        try:
            source = text.decode(path.read_bytes(), name)
        except OSError as error:
            raise RecipeError(f"cannot read the recipe {name}: {error.strerror}") from None
        except PackError as error:
            raise RecipeError(str(error)) from None
        if re.match(r'\s*\{\s*"(info|images|licenses|categories|annotations)"', source):
            raise RecipeError(f"{name} is a COCO file, not a recipe; a recipe names it as a source")
        values, lines = yaml_parsing.parse(source, name)
        origin = RecipeOrigin(name, path.parent, lines, path.with_suffix(".pack"))
    if not isinstance(values, dict):
        raise RecipeError(f"{origin.name}:1: a recipe is a mapping of keys, starting with source:")
    with origin.errors_located():
        if isinstance(values.get("fields"), dict):  # msgspec's errors do not name a dict's key
            for name, settings in values["fields"].items():
                convert(settings, FieldSettings, ("fields", str(name)))
        parsed = convert(values, Recipe)
        for key in ("spacing", "orientation"):
            if getattr(parsed, key) and not isinstance(parsed.source, Volumes):
                raise RecipeError(f"{key} goes with a source of type: volumes", [key])
        return parsed, origin
