"""The keys that a recipe leaves unset and takes from its `like` pack."""

from collections.abc import Iterable, Mapping

from msgspec import UNSET, structs

from packer.recipe.conversion import convert
from packer.recipe.keys import ASSUMED, FieldSettings, Pixels, Recipe
from reader.format.manifest import Manifest

# A field that sets a key of a group takes none of that group.
_GROUPS = (("map", "threshold", "colors"), ("classes", "colors"), ("steps_per_pixel", "all_valid"))


def inherited(recipe: Recipe, like: Manifest | None, names: Iterable[str]) -> Recipe:
    """With that pack's `resize`, and its kinds and their keys for the pixel fields `names`."""
    if not like:
        return recipe
    fields = dict(recipe.fields)
    for name in (name for name in names if name in like.stored_fields):
        settings, kind = fields.get(name, FieldSettings()), like.stored_fields[name].kind
        theirs = like.settings.get("fields", {}).get(name, {})
        keys = (
            _missing(settings, theirs) if settings.kind is ASSUMED or settings.kind == kind else {}
        )
        if settings.kind is ASSUMED and kind != "image":
            keys["kind"] = kind
        if "resize" in theirs and settings.resize is UNSET and recipe.resize is UNSET:
            keys["resize"] = theirs["resize"]
        if keys:
            parsed = convert(keys, FieldSettings, ("like",))
            fields[name] = structs.replace(settings, **{key: getattr(parsed, key) for key in keys})
    recipe = structs.replace(recipe, fields=fields)
    if recipe.resize is UNSET and (resize := like.settings.get("resize")):
        return structs.replace(recipe, resize=convert({"resize": resize}, Pixels).resize)
    return recipe


def _missing(settings: FieldSettings, theirs: Mapping[str, object]) -> dict[str, object]:
    given = [
        group for group in _GROUPS if any(getattr(settings, k) not in (UNSET, {}) for k in group)
    ]
    keys = {key for group in _GROUPS for key in group}.difference(*given)
    return {key: value for key, value in theirs.items() if key in keys and value != {}}
