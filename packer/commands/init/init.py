"""Picks the layout that fits a folder, and writes its recipe."""

import json
import os
import posixpath
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from packer import text
from packer.commands.init import coco, pairs
from packer.commands.init.guess import Guess
from packer.commands.init.settings import add_settings
from packer.errors import RecipeError
from packer.sources.labels import ranks_differ
from packer.sources.listing import stem_of, walk
from packer.sources.slices import looks_like_picture
from packer.sources.splits import are_splits, split_of
from reader.errors import PackError


def init(folder: str, output: str | None = None) -> dict[str, Any]:
    """Where there is a validation split, it gets a second recipe, `like` the first one's pack."""
    root = Path(os.path.abspath(folder))
    if not root.is_dir():
        raise RecipeError(f"there is no folder {folder}")
    path = Path(output or f"{root.name}.yaml")
    if os.path.lexists(path):
        raise RecipeError(f"{path} exists and is left as it is; name another recipe with -o")
    names = walk(root)
    guess = coco.guess(root, names) or _without_annotations(root, names)
    add_settings(guess, root)
    recipes = {path: _recipe(guess, guess.source, guess.keys, path)}
    second = path.with_name(f"{path.stem}-val{path.suffix}")
    if guess.validation and os.path.lexists(second):
        guess.notes.append(f"a validation split; {second} exists and is left as it is")
    elif guess.validation:
        like = {"like": (path.with_suffix(".pack").name, f"build {path.name} first")}
        twin = replace(guess, what=f"the validation split of {path.name}", notes=[])
        recipes[second] = _recipe(twin, guess.source | guess.validation, guess.keys | like, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, content in recipes.items():
        with open(target, "x", encoding="utf-8") as file:
            file.write(content)
    return {"recipes": list(map(str, recipes)), "guessed": guess.what, "notes": guess.notes}


def _without_annotations(root: Path, names: list[str]) -> Guess:
    # DICOM files often have no extension.
    pictures = [name for name in names if looks_like_picture(name) or stem_of(name) == name]
    if not pictures:
        raise PackError(f"there are no pictures under {root}")
    tops = dict.fromkeys(name.partition("/")[0] for name in pictures if "/" in name)
    named = [top for top in tops if are_splits(tops) or top.lower() in ("train", "training")]
    train, validation = (next((t for t in named if split_of(t) == s), "") for s in ("train", "val"))
    prefix = f"{train}/" if train else ""
    inside = [name.removeprefix(prefix) for name in pictures if name.startswith(prefix)]
    guess = pairs.guess(root / train, inside) or _folder(root / train, inside)
    guess.pictures = {
        field: [prefix + name for name in own] for field, own in guess.pictures.items()
    }
    guess.validation = {"root": root / validation} if train and validation else None
    used = {name for own in guess.pictures.values() for name in own}
    used |= {name for name in names if guess.validation and name.startswith(f"{validation}/")}
    rest = Counter(posixpath.dirname(name) or name for name in names if name not in used)
    if rest:
        guess.notes.append(f"not used: {text.some([f'{p} ({n})' for p, n in rest.items()], 6)}")
    return guess


def _folder(root: Path, names: list[str]) -> Guess:
    classes = {posixpath.dirname(name) for name in names}
    labelled = len(classes) > 1 and "" not in classes
    mode = "folders"
    if len({name.count("/") for name in classes}) > 1:
        mode, classes = "top", {name.partition("/")[0] for name in classes}
    elif ranks_differ(classes):
        mode = "number"
    source = {"type": "folder", "root": root, "labels": mode if labelled else "none"}
    what = f"class folders, {len(classes)} classes" if labelled else "a folder of pictures"
    return Guess(what, source, {"image": names})


def _schema() -> str:
    package = Path(__file__).parents[2]
    folder = next(
        (f for f in (package / "schemas", package.parent / "schemas") if f.is_dir()), package
    )
    return (folder / "recipe.schema.json").as_uri()


def _recipe(guess: Guess, source: dict[str, Any], keys: dict[str, Any], path: Path) -> str:
    def written(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{written(k)}: {written(v)}' for k, v in value.items())}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        if isinstance(value, Path):
            near = os.path.commonprefix([value.parts, path.absolute().parts])[1:]
            value = Path(os.path.relpath(value, path.parent) if near else value).as_posix()
        plain = re.fullmatch(r"(?!(?i:null|true|false)$)[A-Za-z_][\w./-]*", str(value), re.ASCII)
        return str(value) if plain else json.dumps(value, ensure_ascii=False)

    def comment(words: str) -> str:
        return "# " + " ".join(text.printable(words).split())

    lines = [f"# yaml-language-server: $schema={_schema()}", comment(f"Guessed: {guess.what}")]
    lines += [*(comment(f"Also seen: {note}") for note in guess.notes), "source:"]
    lines += [f"  {key}: {written(value)}" for key, value in source.items()]
    lines += [f"{key}: {written(value)} {comment(why)}" for key, (value, why) in keys.items()]
    return "\n".join(lines) + "\n"
