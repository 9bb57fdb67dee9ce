"""A recipe file as plain values, with the line of each key."""

import re
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from packer import text
from packer.errors import RecipeError
from packer.recipe.keys import Limits

KeyPath = tuple[str | int, ...]
_DEEPEST = 200  # what the YAML composer's recursion can take


def parse(source: str, where: str) -> tuple[Any, dict[KeyPath, int]]:
    try:
        _check_depth(source, where, _DEEPEST)
        root = _yaml().compose(source)
        if root is None:
            raise RecipeError(f"{where} is empty; a recipe needs at least a source")
        _check_depth(source, where, _limit(root, "nesting"))
        lines = _lines(root, where, _limit(root, "aliases"))
        _keep_names(root)
        return _yaml().constructor.construct_document(root), lines
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = "".join(source.splitlines()[mark.line : mark.line + 1])
        problem = str(error.problem or error.context)
        if isinstance(error, DuplicateKeyError):
            problem, line = f"{problem.partition(' with value')[0]}; keep one", ""
        raise RecipeError(f"{where}:{mark.line + 1}: {problem}{line and _advice(line)}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        raise RecipeError(f"{where} is not valid YAML: {error}") from None


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _keep_names(root: nodes.Node) -> None:
    """Classes and columns are named as written: 010 is not 10, and true is not True."""
    source, fields = _under(root, "source"), _under(root, "fields")
    lists = [_under(source, key) for key in ("classes", "names", "columns", "label")]
    lists += [_under(field, "classes") for field in _values(fields)]
    names = [name for listed in lists for name in _values(listed)]
    # A category may also be given by its id.
    categories = _values(_under(source, "categories"))
    names += [name for name in categories if not re.fullmatch("0|-?[1-9][0-9]*", str(name.value))]
    for name in names:
        if isinstance(name, nodes.ScalarNode) and name.value:
            name.tag = "tag:yaml.org,2002:str"


def _under(node: nodes.Node | None, key: str) -> nodes.Node | None:
    pairs = node.value if isinstance(node, nodes.MappingNode) else []
    return next((value for found, value in pairs if found.value == key), None)


def _values(node: nodes.Node | None) -> list[nodes.Node]:
    if isinstance(node, nodes.MappingNode):
        return [value for _, value in node.value]
    return node.value if isinstance(node, nodes.SequenceNode) else []


def _advice(line: str) -> str:
    if "\t" in line:
        return "; use spaces, not tabs"
    if re.search(r'"[^"]*\\', line):
        return "; write a Windows path with / or in 'single quotes'"
    if re.search(r":\s+[*{]", line):
        return '; put a pattern that starts with * or { in "quotes"'
    return "; check the indentation, quotes and brackets here and on the line before"


def _limit(root: nodes.Node, name: str) -> int:
    """One of the limits on the file itself, which must be known before its values are built."""
    node = _under(_under(root, "limits"), name)
    digits = str(node.value).replace("_", "") if isinstance(node, nodes.ScalarNode) else ""
    return int(digits) if digits.isdecimal() else int(getattr(Limits(), name))


def _check_depth(source: str, where: str, limit: int) -> None:
    depth = 0
    for event in _yaml().parse(source):
        depth += isinstance(event, events.CollectionStartEvent)
        depth -= isinstance(event, events.CollectionEndEvent)
        if depth > limit:
            raise RecipeError(
                f"{where}:{event.start_mark.line + 1}: nested more than {limit} deep; "
                f"flatten it, or raise limits.nesting (up to {_DEEPEST})"
            )


def _lines(root: nodes.Node, where: str, aliases: int) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    seen, repeats = set(), 0
    stack: list[tuple[KeyPath, nodes.Node, int]] = [((), root, root.start_mark.line)]
    while stack:
        path, node, line = stack.pop()
        lines[path] = line + 1
        repeats += id(node) in seen
        seen.add(id(node))
        if repeats > aliases or len(path) > _DEEPEST:
            raise RecipeError(
                f"{where}:{line + 1}: aliases repeat more than {aliases:,} values or refer to "
                "themselves; write the values out, or raise limits.aliases"
            )
        if isinstance(node, nodes.MappingNode):
            for key, value in node.value:
                if not isinstance(key, nodes.ScalarNode):
                    advice = 'put a pattern that starts with { in "quotes"'
                    raise RecipeError(f"{where}:{key.start_mark.line + 1}: not a key; {advice}")
                stack.append(((*path, key.value), value, key.start_mark.line))
        elif isinstance(node, nodes.SequenceNode):
            stack += [((*path, i), item, item.start_mark.line) for i, item in enumerate(node.value)]
        elif re.search("[\x00-\x1f\ud800-\udfff]", node.value):
            raise RecipeError(
                f"{where}:{line + 1}: {text.printable(repr(node.value[:80]))} holds a control "
                "character; write a Windows path with / or in 'single quotes'"
            )
    return lines
