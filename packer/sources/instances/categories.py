"""The categories of instances: which are kept, and their labels."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.recipe.instance_keys import InstanceKeys, KeysWithClasses
from packer.sources.context import SourceContext
from packer.sources.instances.annotation import Key, key_of
from packer.sources.labels.doubts import as_recipe_value
from packer.sources.labels.naming import check_twins, given_classes
from packer.sources.labels.other_splits import check_other_splits
from packer.sources.labels.spelling import respelled
from packer.sources.paths.listing import composed


def class_key(name: str) -> Key:
    """A class that is named by a number sorts as one."""
    name = composed(name).strip()
    key = key_of(name)
    return key if isinstance(key, int) and str(key) == name else name


def names_in_use(
    used: Iterable[Key], source: KeysWithClasses, context: SourceContext
) -> dict[Key, str]:
    """For formats that declare no classes. A split may lack some that the recipe knows of."""
    known = [*given_classes(source.classes, context).values()]
    known += context.like.classes.values() if context.like else ()
    return {key: str(key) for key in sorted({*used, *map(class_key, known)}, key=str)}


def check_ranks(
    split: Path,
    names: dict[Key, str],
    classes_in: Callable[[Path], Iterable[Key]],
    source: KeysWithClasses,
    context: SourceContext,
) -> None:
    """Finds labels that would differ from the training split's, unless the recipe fixes them."""
    numbered = source.labels == "id" and all(isinstance(key, int) for key in names)
    if not (source.classes or source.categories or numbered or isinstance(source.labels, dict)):
        check_other_splits(
            split,
            names.values(),
            lambda path: map(str, classes_in(path)),
            context,
            lambda name: _rank(class_key(name)),
        )


def _rank(key: Key) -> tuple[bool, Key]:
    return isinstance(key, str), key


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
    if isinstance(source, KeysWithClasses) and source.classes is not UNSET:
        return _listed(source, used, context)
    ranked = sorted(names, key=_rank)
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
        named = {key: (label, names[key]) for key, label in labels.items()}
        return _like(source, named, used, context.like.classes, context)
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


def _listed(
    source: KeysWithClasses, used: set[Key], context: SourceContext
) -> tuple[dict[Key, int], dict[int, str]]:
    """By the recipe's `classes`."""
    given = given_classes(source.classes, context)
    classes = {label + source.first_label: name for label, name in given.items()}
    labels = {class_key(name): label for label, name in classes.items()}
    if len(labels) < len(classes):
        twice = next(name for label, name in classes.items() if labels[class_key(name)] != label)
        raise RecipeError(f"{twice!r} is there twice; keep one", ["source", "classes"])
    spelt = context.respelled(set(map(str, used)), classes.values())
    labels |= {class_key(ours): labels[class_key(name)] for ours, name in spelt.items()}
    if missing := sorted(map(str, used - labels.keys())):
        raise RecipeError(
            f"it lacks {text.some(missing)}; add them, or list those to keep as categories",
            ["source", "classes"],
        )
    if context.like and context.like.classes:
        named = {key: (label, classes[label]) for key, label in labels.items()}
        return _like(source, named, used, context.like.classes, context)
    return labels, classes


def _like(
    source: InstanceKeys, named: dict[Key, tuple[int, str]], used: set[Key],
    theirs: dict[int, str], context: SourceContext,
) -> tuple[dict[Key, int], dict[int, str]]:  # fmt: skip
    try:
        return context.labels_like(named, used), theirs
    except RecipeError as error:
        ours = {name for key, (_, name) in named.items() if key in used}
        spelt = respelled(ours, set(theirs.values()))
        shared = sorted(ours & {*theirs.values(), *spelt})
        lines = [f"{error}."]
        if shared:
            listed = json.dumps(shared, ensure_ascii=False)
            lines.append(f"To leave out their instances, add `categories: {listed}` to the source.")
        if isinstance(source, KeysWithClasses):
            every = as_recipe_value({*theirs.values(), *ours - spelt.keys()})
            lines.append(
                f"To give them labels, add `classes: {every}` to the source of that pack, and "
                "build it again."
            )
        raise RecipeError("\n  ".join(lines), error.key) from None
