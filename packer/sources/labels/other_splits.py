"""Finds a validation or test split whose classes would not get their labels from training."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from packer.files import tree
from packer.sources.context import SourceContext
from packer.sources.labels.doubts import SortKey, as_recipe_value
from packer.sources.labels.spelling import respelled
from packer.sources.paths.splits import COMPOUND, HELD_OUT, TRAIN, WORD
from reader.errors import PackError

_SHARD_NUMBER = re.compile(
    r"[-_.]?[0-9][^.]*(?=\.(tar(\.\w+)?|t[gbx]z2?|tzst|parquet)$)"
    r"|[-_.]?(?<![0-9])0[0-9][^.]*(?=\.(csv|jsonl)$)"
)
_HOLD_OUT = re.compile("(?i)(h[eo]ld)[-_ ]?out")
_FILLERS = {
    "set", "data", "dataset", "split", "image", "images", "img", "imgs", "pictures", "photos",
    "files", "dir", "folder", "list",
}  # fmt: skip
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
    spelt = respelled(names, theirs)
    listed = as_recipe_value({*theirs, *names} - spelt.keys(), key)
    for label, name in enumerate(sorted(names, key=key)):
        if (expected := trained.get(spelt.get(name, name), label)) != label:
            where = "/".join(others[0].parts[-2:])
            detail = f"{name!r}, which would be {label} here and is {expected} in {where}"
            if spelt:
                ours = name if name in spelt else min(spelt)
                detail += f"; {ours!r} is {spelt[ours]!r} there, but for letter case or spacing"
            context.findings.add("classes_differ", detail, words={"classes": listed})


def training_paths(path: Path) -> list[Path]:
    """train/a.csv for val/a.csv, and all train-N.tar for test-0.tar. Training itself has none."""
    near = path.parts[1:][-_NEAR:]
    told = [name for name in near if _without(name, TRAIN | HELD_OUT)]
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

    Failing both, it stands for itself and for the training splits that are named much like it.
    """
    with suppress(PackError, OSError):
        if rest := _without(name, HELD_OUT):
            beside = sorted(tree.names_in(folder))
            for split in (TRAIN, {"trainval"}):
                if found := [other for other in beside if _without(other, split) == rest]:
                    return found
            return [name, *(other for other in beside if _is_akin(_without(other, TRAIN), rest))]
        elif (bare := _SHARD_NUMBER.sub("", name)) != name:
            return sorted(n for n in tree.names_in(folder) if _SHARD_NUMBER.sub("", n) == bare)
    return [name]


def _is_akin(one: str | None, other: str) -> bool:
    """*_images is akin to * and to *_set, but cats_* is not to dogs_*, nor *.csv to *.txt."""
    if not one or Path(one).suffix != Path(other).suffix:
        return False
    ours, theirs = (set(re.findall("[a-z]+|[0-9]+", name)) - _FILLERS for name in (one, other))
    return ours <= theirs or theirs <= ours


def _without(name: str, split: Collection[str]) -> str | None:
    """The name with * for its word of that split, and no shard number. None without that word."""

    def starred(word: re.Match[str]) -> str:
        two = COMPOUND.fullmatch(word[0])
        first, second = two.groups() if two else (word[0], "")
        return f"*{second}" if first.lower() in split else word[0]

    rest = WORD.sub(starred, _HOLD_OUT.sub(r"\1out", name))
    before, star, after = rest.partition("*")
    return (before + star + _SHARD_NUMBER.sub("", after)).lower() if star else None
