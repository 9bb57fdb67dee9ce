"""A COCO file's categories: which are kept, their labels, and their keypoints."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.recipe.instance_keys import Coco
from packer.sources import sides
from packer.sources.coco_json import Category, key_of
from packer.sources.context import SourceContext
from packer.sources.labels import check_twins
from packer.sources.listing import composed
from reader.errors import PackError
from reader.format.manifest import Field

Key = int | str


def names_of(categories: Sequence[Category], where: str) -> dict[Key, str]:
    names: dict[Key, str] = {}
    for category in categories:
        if (key := key_of(category.id)) is not None:
            name = composed(str(key if category.name in (None, "") else category.name)).strip()
            if names.setdefault(key, name) != name:
                raise PackError(
                    f"{where}: {names[key]!r} and {name!r} both have category id {key!r}, so "
                    "their annotations cannot be told apart; give each its own"
                )
    return names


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
        raise RecipeError(f"the file has no category {wanted!r}{advice}", ["source", setting])
    return found


def labels_of(
    source: Coco, names: dict[Key, str], used: set[Key], context: SourceContext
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


def keypoint_field(source: Coco, categories: Sequence[Category], count: int) -> Field:
    """Names are known only if all categories with keypoints agree on them."""
    named = [c for c in categories if isinstance(c.keypoints, list) and c.keypoints]
    lists = {tuple(map(str, category.keypoints)) for category in named}
    names = lists.pop() if len(lists) == 1 and len(named[0].keypoints) == count else ()
    if source.flip_pairs is UNSET:
        flip_order = sides.order_by_names(names)
    else:
        flip_order = sides.order_by_pairs(source.flip_pairs, names, count, ("source",))
    return Field(
        "keypoints",
        "float32",
        (None, count, 3),
        per_instance=True,
        keypoint_names=names,
        skeleton=_skeleton(named[0].skeleton, count) if names else (),
        flip_order=flip_order,
    )


def _skeleton(links: Any, count: int) -> tuple[tuple[int, int], ...]:
    try:
        pairs = msgspec.convert(links, list[tuple[int, int]], strict=False)
    except msgspec.ValidationError:
        return ()
    first = 0 if any(0 in pair for pair in pairs) else 1
    shifted = [(a - first, b - first) for a, b in pairs]
    return tuple(pair for pair in shifted if min(pair) >= 0 and max(pair) < count)
