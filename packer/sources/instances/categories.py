"""The categories of instances: which are kept, and their labels."""

from collections import Counter

from packer import text
from packer.errors import RecipeError
from packer.recipe.instance_keys import InstanceKeys
from packer.sources.context import SourceContext
from packer.sources.instances.annotation import Key, key_of
from packer.sources.labels.naming import check_twins
from packer.sources.paths.listing import composed


def chosen(wanted: Key, names: dict[Key, str], setting: str) -> list[Key]:
    """The categories that a recipe means by an id or a name."""
    found = [
        key
        for key, name in names.items()
        if name == composed(str(wanted)) and isinstance(wanted, str)
    ]
    found = found or [key for key in names if key == key_of(wanted)]
    if not found:
        advice = (
            text.suggestion(wanted, names.values()) or f"; it has {text.some([*names.values()])}"
        )
        raise RecipeError(f"the data has no category {wanted!r}{advice}", ["source", setting])
    return found


def kept(source: InstanceKeys, names: dict[Key, str]) -> dict[Key, str]:
    """Those that the recipe's `categories` lists."""
    if source.categories is None:
        return names
    return {key: names[key] for c in source.categories for key in chosen(c, names, "categories")}


def labels_of(
    source: InstanceKeys, names: dict[Key, str], used: set[Key], context: SourceContext
) -> tuple[dict[Key, int], dict[int, str]]:
    """Each kept category's label, and each label's name."""
    ranked = sorted(names, key=lambda key: (isinstance(key, str), key))
    if isinstance(source.labels, dict):
        labels = {
            key: label
            for wanted, label in source.labels.items()
            for key in chosen(wanted, names, "labels")
        }
        if missing := [names[key] for key in ranked if key in used and key not in labels]:
            raise RecipeError(
                f"no label for {text.some(missing)}; add them, or list those to keep as categories",
                ["source", "labels"],
            )
    elif source.labels == "id" and all(isinstance(key, int) for key in names):
        labels = {key: int(key) for key in ranked}
    else:
        labels = {key: rank for rank, key in enumerate(ranked, source.first_label)}
    if context.like and context.like.classes and not isinstance(source.labels, dict):
        own = {key: (label, names[key]) for key, label in labels.items()}
        return context.labels_like(own, used), context.like.classes
    in_use = Counter(names[key] for key in ranked if key in used)
    for name, count in Counter(names.values()).items():
        if in_use[name] > 1 and not isinstance(source.labels, dict):
            context.findings.add("class_twins", f"{name!r}, under {in_use[name]} ids")
        elif count > 1:
            context.findings.add("class_name_repeated", name)
    if not isinstance(source.labels, dict):
        check_twins(in_use, context)
    merged: dict[int, dict[str, None]] = {}
    for key in (key for key in ranked if key in labels):
        merged.setdefault(labels[key], {})[names[key]] = None
    return labels, {label: "+".join(merged[label]) for label in sorted(merged)}
