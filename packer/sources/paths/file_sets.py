"""What one key of a source names: by a path, a pattern, braces, a list, or a file with a list."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from packer import text
from packer.errors import RecipeError
from packer.files.locators import locate, read_text
from packer.recipe.yaml_parsing import KeyPath
from packer.sources.context import SourceContext
from packer.sources.paths.listing import recorded
from packer.sources.paths.pattern import Pattern

_BRACES = re.compile(r"\{(?:([0-9]{1,18})\.\.([0-9]{1,18})|([^{}]*,[^{}]*))\}")
_MOST_FILES = 1_000_000


def names_listed(given: str | Iterable[str], key: str, context: SourceContext) -> list[str]:
    """Those that the recipe lists itself, or in a text file with one a line."""
    if not isinstance(given, str):
        return list(given)
    lines = read_text(locate(context.file(given, key))).splitlines()
    return [line.strip() for line in lines if line.strip()]


def files_named(
    written: str | tuple[str, ...], key: KeyPath, context: SourceContext
) -> dict[str, Path]:
    """In the order given, each by its name under the folder that holds them all."""
    origin, paths = context.origin, []
    for entry in text.as_list(written):
        for name in _expanded(entry, key):
            if re.search("[*?]", name):
                matches = Pattern(os.path.expanduser(name), key).matches(origin.folder)
                paths += [origin.path(match.name) for match in matches]
            else:
                paths.append(origin.existing(name, key, folder=False))
    folder = os.path.commonpath([path.parent for path in paths])
    files: dict[str, Path] = {}
    for path in paths:
        name = recorded(path.relative_to(folder).as_posix())
        if name in files:
            context.findings.add("file_repeated", name)
        files[name] = path
    return files


def _expanded(written: str, key: KeyPath) -> list[str]:
    """As a shell expands {08..10} and {a,b}. `braceexpand` has no limit on a range."""
    if not (found := _BRACES.search(written)):
        return [written]
    first, last, listed = found.groups()
    endings = _expanded(written[found.end() :], key)
    count = listed.count(",") + 1 if listed else abs(int(last) - int(first)) + 1
    if count * len(endings) > _MOST_FILES:
        raise RecipeError(f"the braces name over {_MOST_FILES:,} files; check the numbers", key)
    if listed:
        choices = listed.split(",")
    else:
        padded = any(len(end) > 1 and end[0] == "0" for end in (first, last))
        width, step = padded * max(len(first), len(last)), 1 if int(first) < int(last) else -1
        choices = [str(int(first) + step * i).zfill(width) for i in range(count)]
    return [written[: found.start()] + choice + end for choice in choices for end in endings]
