"""Path patterns: `*`, `?`, `**/` and `{name}`."""

import re
from dataclasses import dataclass
from pathlib import Path

from packer.errors import RecipeError
from packer.files.tree import is_folder
from packer.recipe.yaml_parsing import KeyPath
from packer.sources.paths.listing import composed, recorded, walk

_WILDCARD = re.compile(r"((?<![^/])\*\*(?:/|$)|\*+|\?+|\{[^{}/]*\})")
_MOST_WILDCARDS = 12  # matching time grows steeply with their number


@dataclass
class Match:
    name: str  # the path under the root, as it is on disk
    parts: dict[str, str]  # the named ones
    wild: list[str]  # what the other wildcards matched
    in_folder: list[str]  # what all wildcards before the last slash matched


def is_pattern(written: str) -> bool:
    return bool(re.search(r"[*?{}]", written))


class Pattern:
    """`*` and `{name}` stay within one folder or file name. An extension matches in any case."""

    def __init__(self, written: str, key: KeyPath) -> None:
        self.written, self.key = written, key
        text = composed(written).replace("\\", "/").removeprefix("./")
        fixed = _WILDCARD.split(text)[0]
        self.prefix = fixed[: fixed.rfind("/") + 1]
        pieces = _WILDCARD.split(text[len(self.prefix) :])
        if len(pieces) > 2 * _MOST_WILDCARDS + 1:
            raise RecipeError(f"a pattern takes at most {_MOST_WILDCARDS} wildcards", key)
        if any(brace in literal for literal in [self.prefix, *pieces[::2]] for brace in "{}"):
            raise RecipeError(f"the braces in {written!r} do not pair up within one name", key)
        self.names: list[str] = []
        stem, dot, extension = pieces[-1].partition(".") if "/" not in pieces[-1] else ("", "", "")
        last = (
            f"{re.escape(stem)}(?i:{re.escape(dot + extension)})" if dot else re.escape(pieces[-1])
        )
        source = ""
        for i in range(1, len(pieces), 2):
            touching = i > 1 and not pieces[i - 1] and not pieces[i - 2].endswith(("/", "?"))
            if touching and not pieces[i].startswith("?"):
                raise RecipeError(f"two wildcards touch in {written!r}; put text between them", key)
            source += re.escape(pieces[i - 1]) + self._group(pieces[i], len(pieces) == i + 2)
        self._regex = re.compile(source + last, re.DOTALL)

    def _group(self, wildcard: str, last: bool) -> str:
        if wildcard == "**/":
            return "((?:[^/]+/)*?)"
        if wildcard[0] != "{":
            whole = wildcard == "**" and last
            return (
                f"([^/]{{{len(wildcard)}}})" if "?" in wildcard else "(.+)" if whole else "([^/]*)"
            )
        name = wildcard[1:-1]
        if not name.isidentifier():
            raise RecipeError(f"{wildcard} is not a name; use letters, digits and _", self.key)
        if name in self.names:
            return f"(?P={name})"
        self.names.append(name)
        return f"(?P<{name}>[^/]+)"

    def match(self, name: str) -> Match | None:
        """`name` is a path under the pattern's fixed `prefix`."""
        text = recorded(name)
        found = self._regex.fullmatch(text)
        if not found:
            return None
        groups, named = range(1, self._regex.groups + 1), self._regex.groupindex.values()
        return Match(
            self.prefix + name,
            found.groupdict(),
            [found[group] for group in groups if group not in named],
            [found[group] for group in groups if found.start(group) <= text.rfind("/")],
        )

    def matches(self, root: Path) -> list[Match]:
        folder = root / self.prefix
        names = walk(folder) if is_folder(folder) else []
        found = [match for name in names if (match := self.match(name))]
        if not found:
            there = f"one that is there: {self.prefix}{names[0]}" if names else f"{folder} has none"
            raise RecipeError(
                f"no file under {root} matches {self.written!r} ({there}); "
                "* stays in one folder, and **/ goes into all",
                self.key,
            )
        return found
