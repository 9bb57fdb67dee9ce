"""A guess as the text of a recipe."""

import json
import os
import re
from pathlib import Path

from packer import text
from packer.commands.init.guess import Guess
from packer.recipe.key_types import PlainKeys

_WIDEST = 70  # a longer mapping gets a line for each key


def recipe_text(guess: Guess, path: Path) -> str:
    """`path` is where it will lie."""
    lines = [f"# yaml-language-server: $schema={_schema()}", _comment(f"Guessed: {guess.what}")]
    lines += [*(_comment(f"Also seen: {note}") for note in guess.notes), "source:"]
    lines += [f"  {key}: {_written(value, path)}" for key, value in guess.source.items()]
    for key, (value, why) in guess.keys.items():
        first, *rest = _lines(key, value, path)
        lines += [f"{first} {_comment(why)}" if why else first, *rest]
    for stop in guess.stops:
        lines += ["", _comment(f"The build will stop and ask about {stop.message} ({stop.code}),")]
        lines += map(_comment, [f"such as {stop.examples[0]}", *stop.action.splitlines()])
    if guess.problem:
        lines += ["", _comment(f"The build will stop: {guess.problem}")]
    return "\n".join(lines) + "\n"


def in_line(keys: PlainKeys) -> str:
    return _written(keys, Path())[1:-1]


def _lines(key: str, value: object, path: Path) -> list[str]:
    start, flat = f"{_written(key, path)}:", _written(value, path)
    if not isinstance(value, dict) or len(flat) <= _WIDEST:
        return [f"{start} {flat}"]
    return [start, *(f"  {line}" for item in value.items() for line in _lines(*item, path))]


def _written(value: object, path: Path) -> str:
    if isinstance(value, dict):
        pairs = (f"{_written(k, path)}: {_written(v, path)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_written(item, path) for item in value)}]"
    if isinstance(value, Path):
        near = os.path.commonprefix([value.parts, path.absolute().parts])[1:]
        value = Path(os.path.relpath(value, path.parent) if near else value).as_posix()
    plain = re.fullmatch(r"(?!(?i:null|true|false)$)[A-Za-z_][\w./-]*", str(value), re.ASCII)
    return value if plain and isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _comment(words: str) -> str:
    return "# " + " ".join(text.printable(words).split())


def _schema() -> str:
    package = Path(__file__).parents[2]
    folder = next(
        (f for f in (package / "schemas", package.parent / "schemas") if f.is_dir()), package
    )
    return (folder / "recipe.schema.json").as_uri()
