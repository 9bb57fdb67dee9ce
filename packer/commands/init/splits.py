"""Which files belong to the training split, and how a source becomes the validation split's."""

import re
from pathlib import Path
from typing import Any

from packer.sources.paths.splits import TRAIN, VALIDATION, are_splits, split_of

_TRAIN_WORD = re.compile(r"(?i)train(ing)?")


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
    """A folder named train is a class if it has neighbours that are no splits, such as bus."""
    return len(folders - chosen) <= 1 and any(folder.lower() in TRAIN for folder in chosen)


def train_first(names: list[str]) -> list[str]:
    ranks = {"train": 0, None: 1, "val": 2, "test": 3}
    return sorted(names, key=lambda name: ranks[split_of(name)])


def validation_of(source: dict[str, Any], root: Path, names: list[str]) -> dict[str, Any] | None:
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

    def of(self, source: dict[str, Any]) -> dict[str, Any]:
        self._base = self._path(self._base)
        twin = {key: self._path(v) if isinstance(v, Path) else v for key, v in source.items()}
        if "pattern" in source:
            twin["pattern"] = self._below(source["pattern"])
        if "members" in source:
            twin["members"] = {name: self._below(v) for name, v in source["members"].items()}
        return twin

    def _path(self, path: Path) -> Path:
        return self._root / self._checked("", path.relative_to(self._root).as_posix())

    def _below(self, written: str) -> str:
        return self._checked(f"{self._base.relative_to(self._root).as_posix()}/", written)

    def _checked(self, prefix: str, written: str) -> str:
        twin = _TRAIN_WORD.sub(self._word, written)
        literals = re.split(r"\*+|\{\w+\}", f"{prefix}{twin}".removeprefix("./"))
        wanted = re.compile(".*".join(map(re.escape, literals)) + "(/|$)")
        self.complete &= twin == "." or any(map(wanted.match, self._names))
        return twin
