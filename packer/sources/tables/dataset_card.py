"""The class names in a Hugging Face data set card: the YAML at the top of its README.md."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from packer.files import tree
from packer.files.locators import locate, read_text
from reader.errors import PackError

_FRONT = re.compile(r"(?s)\s*---\s*\n(.*?)\n---")
_ABOVE = 3  # folders: the card lies above such paths as default/train/metadata.jsonl
_LISTS = ("sequence", "list", "large_list", "struct", "dtype")


def class_names(table: Path, feature: list[str]) -> tuple[str, ...]:
    """`feature` is a path such as objects, category. There are none unless the card is clear."""
    for folder in table.parents[:_ABOVE]:
        configs = _configs(folder / "README.md")
        own = [one for one in configs if one.get("config_name") in table.relative_to(folder).parts]
        lists = {names for one in own or configs for names in _named(one.get("features"), feature)}
        if configs:
            return lists.pop() if len(lists) == 1 else ()
    return ()


def _configs(card: Path) -> list[dict[str, object]]:
    with suppress(PackError, OSError, YAMLError, RecursionError, TypeError):
        if tree.is_file(card) and (front := _FRONT.match(read_text(locate(card)))):
            values = YAML(typ="base", pure=True).load(front[1])
            info = values.get("dataset_info") if isinstance(values, dict) else None
            configs = info if isinstance(info, list) else [info]
            return [one for one in configs if isinstance(one, dict)]
    return []


def _named(features: object, path: list[str]) -> Iterator[tuple[str, ...]]:
    for feature in features if isinstance(features, list) else ():
        if isinstance(feature, dict) and feature.get("name") == path[0]:
            inside = _content(feature)
            if path[1:]:
                yield from _named(inside, path[1:])
            elif isinstance(inside, dict) and isinstance(label := inside.get("class_label"), dict):
                names = label.get("names")
                if isinstance(names, dict):
                    names = [names.get(str(number), number) for number in range(len(names))]
                if isinstance(names, list):
                    yield tuple(map(str, names))


def _content(feature: object) -> object:
    """What is left inside the words for a list or a type."""
    for _ in _LISTS:
        if isinstance(feature, dict):
            feature = next((feature[key] for key in _LISTS if key in feature), feature)
    return feature
