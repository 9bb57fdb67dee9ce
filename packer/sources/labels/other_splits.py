"""Finds a validation or test split whose classes would not get their labels from training."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from packer.files import tree
from packer.sources.context import SourceContext
from packer.sources.labels.doubts import SortKey, as_recipe_value
from packer.sources.paths.splits import TEST, TRAIN, VALIDATION
from reader.errors import PackError

_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHARD_NUMBER = re.compile(
    r"[-_.]?[0-9][^.]*(?=\.(tar|parquet)$)|[-_.]?(?<![0-9])0[0-9][^.]*(?=\.(csv|jsonl)$)"
)
_NEAR = 4  # how many names at a path's end may tell its split


def check_other_splits(
    path: Path,
    names: Collection[str],
    classes_in: Callable[[Path], Iterable[str]],
    context: SourceContext,
    key: SortKey = str,
) -> None:
    """Call it where `names` are ranked by `key`, and the recipe does not list the classes.

    `path` is the folder, list or table of the split that is being packed. `classes_in` gives the
    class names of such a path. It is called only for the training split's, and may raise
    `PackError` if that is laid out otherwise.
    """
    if context.like and context.like.classes:
        return
    others, theirs = training_paths(path), set[str]()
    for other in others:
        with suppress(PackError, OSError):
            theirs.update(classes_in(other))
    trained = {name: label for label, name in enumerate(sorted(theirs, key=key))}
    listed = as_recipe_value({*theirs, *names}, key)
    for label, name in enumerate(sorted(names, key=key)):
        if trained.get(name, label) != label:
            where = "/".join(others[0].parts[-2:])
            detail = f"{name!r}, which would be {label} here and is {trained[name]} in {where}"
            context.findings.add("classes_differ", detail, words={"classes": listed})


def training_paths(path: Path) -> list[Path]:
    """train/a.csv for val/a.csv, and all train-N.tar for test-0.tar. Training itself has none."""
    near = path.parts[1:][-_NEAR:]
    told = [name for name in near if _without(name, TRAIN | VALIDATION | TEST)]
    if not told or _without(told[-1], TRAIN):
        return []
    found = [path.parents[len(near) - 1]]
    for name in near:
        found = [folder / other for folder in found for other in _for_training(folder, name)]
    elsewhere = [p for p in found if not set(told).issubset(p.parts[-_NEAR:])]
    with suppress(PackError):
        return [p for p in elsewhere if tree.is_file(p) or tree.is_folder(p)]
    return []


def _for_training(folder: Path, name: str) -> list[str]:
    """The names in a folder that say "train" where this one says "val", or else its fellow shards.

    Failing both, it stands for itself.
    """
    with suppress(PackError, OSError):
        if rest := _without(name, VALIDATION | TEST):
            beside = sorted(tree.names_in(folder))
            for split in (TRAIN, {"trainval"}):
                if found := [other for other in beside if _without(other, split) == rest]:
                    return found
        elif (bare := _SHARD_NUMBER.sub("", name)) != name:
            return sorted(n for n in tree.names_in(folder) if _SHARD_NUMBER.sub("", n) == bare)
    return [name]


def _without(name: str, split: Collection[str]) -> str | None:
    """The name with * for its word of that split, and no shard number. None without that word."""
    rest = _WORD.sub(lambda word: "*" if word[0].lower() in split else word[0], name)
    before, star, after = rest.partition("*")
    return (before + star + _SHARD_NUMBER.sub("", after)).lower() if star else None
