"""Which files belong to the training split, and how a source becomes the validation split's."""

import re
from collections.abc import Callable
from pathlib import Path

from packer.recipe.key_types import PlainKeys
from packer.sources.paths.splits import TRAIN, VALIDATION, are_splits, split_of

TRAIN_WORD = re.compile(r"(?i)train(ing)?")


def training(names: list[str]) -> list[str]:
    """Those in a folder, at any depth, that is the training split beside others. Else all."""
    paths = [name.split("/")[:-1] for name in names]
    for level in range(max(map(len, paths), default=0)):
        folders = {path[level] for path in paths if len(path) > level}
        chosen = {folder for folder in folders if split_of(folder) == "train"}
        if chosen and (are_splits(folders) or _only_split(folders, chosen)):
            return [
                n for n, path in zip(names, paths, strict=True) if chosen & set(path[level:][:1])
            ]
    return names


def _only_split(folders: set[str], chosen: set[str]) -> bool:
    """Whether a folder named train is a split. Beside two or more others, it is a class."""
    return len(folders - chosen) <= 1 and any(folder.lower() in TRAIN for folder in chosen)


def train_first(names: list[str]) -> list[str]:
    ranks = {"train": 0, None: 1, "val": 2, "test": 3}
    return sorted(names, key=lambda name: ranks[split_of(name)])


def validation_of(source: PlainKeys, root: Path, names: list[str]) -> PlainKeys | None:
    """The source with a validation split's word in its paths, if files lie at all of those."""
    for word in sorted(VALIDATION):
        for spelt in (word, word.capitalize(), word.upper()):
            twin = _Twin(spelt, root, names, source.get("root", root))
            changed = twin.of(source)
            if changed != source and twin.complete:
                return changed
    return None


class _Twin:
    def __init__(self, word: str, root: Path, names: list[str], base: Path) -> None:
        self._word, self._root, self._names, self._base = word, root, names, base
        self.complete = True

    def of(self, source: PlainKeys) -> PlainKeys:
        self._base = self._path(self._base)
        twin = {key: self._path(v) if isinstance(v, Path) else v for key, v in source.items()}
        if "pattern" in source:
            twin["pattern"] = self._below(source["pattern"])
        if "members" in source:
            twin["members"] = {
                name: self._below(v) if isinstance(v, str) else list(map(self._below, v))
                for name, v in source["members"].items()
            }
        return twin

    def _path(self, path: Path) -> Path:
        return self._root / self._checked("", path.relative_to(self._root).as_posix())

    def _below(self, written: str) -> str:
        return self._checked(f"{self._base.relative_to(self._root).as_posix()}/", written)

    def _checked(self, prefix: str, written: str) -> str:
        twin = TRAIN_WORD.sub(self._word, written)
        self.complete &= any(map(matcher(f"{prefix}{twin}"), self._names))
        return twin


def matcher(written: str) -> Callable[[str], object]:
    """Tells whether a name fits a path or a pattern, or lies under it."""
    literals = re.split(r"\*+|\{\w+\}", written.removeprefix("./"))
    wanted = ".*".join(map(re.escape, literals)) + "(/|$)"
    return re.compile("" if written == "." else wanted).match


def list_of(names: list[str], *hints: str) -> str | None:
    """The text file that lists the training split. One with a hint in its path is preferred."""
    lists = [name for name in names if name.rpartition("/")[2] in ("train.txt", "trainval.txt")]
    lists.sort(key=lambda name: (not any(hint in name for hint in hints), "trainval." in name))
    return lists[0] if lists else None
