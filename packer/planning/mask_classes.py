"""The classes that a recipe gives its masks, by `colors` or by `classes`."""

from collections.abc import Mapping

from packer import text
from packer.errors import RecipeError
from packer.recipe.keys import FieldSettings
from packer.sources.labels.naming import numbered_names
from packer.sources.paths.listing import composed
from reader.format.manifest import Manifest


def colours_of(name: str, settings: FieldSettings) -> tuple[int, ...]:
    """As 0xRRGGBB, in the order of the indices that they become."""
    named: dict[int, str] = {}
    for label, colour in (settings.colors or {}).items():
        packed = int(colour[1:], 16) if isinstance(colour, str) else int.from_bytes(colour, "big")
        if named.setdefault(packed, label) != label:
            problem = f"{named[packed]} and {label} have one colour; keep one of them"
            raise RecipeError(problem, ["fields", name, "colors"])
    return tuple(named)


def names_of(settings: FieldSettings) -> dict[int, str]:
    """By the stored index. `colors` counts before `map`, and `classes` after it."""
    if settings.classes:
        return numbered_names(settings.classes)
    names: dict[int, list[str]] = {}
    for index, name in enumerate(settings.colors or ()):
        names.setdefault(settings.map.get(index, index), []).append(composed(name))
    return {index: "+".join(names[index]) for index in sorted(names)}


def pack_classes(
    labels: dict[int, str], fields: Mapping[str, FieldSettings], like: Manifest | None
) -> dict[int, str]:
    """A pack has one set of classes: that of its labels, or that of its masks."""
    classes = labels
    for name, settings in fields.items():
        key = ["fields", name, "classes" if settings.classes else "colors"]
        if not (names := names_of(settings)):
            continue
        if labels or (classes and classes != names):
            whose = "its labels; give that field another name" if labels else "another mask"
            raise RecipeError(f"a pack has one set of classes, and has those of {whose}", key)
        if like and like.classes and not names.items() <= like.classes.items():
            theirs = text.some([*like.classes.values()])
            raise RecipeError(f"list the classes in the order of the like pack: {theirs}", key)
        classes = names
    return like.classes if classes and not labels and like and like.classes else classes
