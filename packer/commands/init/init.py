"""Picks the layout that fits a folder, and writes its recipe."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from packer.commands.init import coco, folders, instances, pairs, rows, splits
from packer.commands.init.contents import contents, pictures_among
from packer.commands.init.examining import Examiner
from packer.commands.init.guess import Guess
from packer.commands.init.recipe_text import recipe_text
from packer.commands.init.settings import add_settings
from packer.errors import RecipeError
from packer.recipe.keys import Limits
from packer.runners.pool import Pool
from packer.sources.paths.listing import stem_of
from packer.sources.paths.splits import split_of
from reader.errors import PackError

# The first that fits is taken.
_LAYOUTS = (
    coco.guess,
    instances.yolo,
    instances.voc,
    instances.labelme,
    rows.webdataset,
    rows.table,
)


def init(folder: str, output: str | None = None) -> dict[str, Any]:
    """Where there is a validation split, it gets a second recipe, `like` the first one's pack."""
    given = Path(os.path.abspath(folder))
    root, names = contents(given)
    path = Path(output or f"{stem_of(given.name) if given.is_file() else given.name}.yaml")
    if os.path.lexists(path):
        raise RecipeError(f"{path} exists and is left as it is; name another recipe with -o")
    with closing(Pool(2, Limits().seconds_per_file)) as pool:
        guess = _guess(root, names, Examiner(pool))
    second = path.with_name(f"{path.stem}-val{path.suffix}")
    if guess.validation and os.path.lexists(second):
        guess.notes.append(f"a validation split; {second} exists and is left as it is")
        guess.validation = None
    recipes = {path: guess}
    if guess.validation:
        like = {"like": (path.with_suffix(".pack").name, f"build {path.name} first")}
        what, source = f"the validation split of {path.name}", guess.source | guess.validation
        recipes[second] = replace(guess, what=what, notes=[], source=source, keys=guess.keys | like)
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, own in recipes.items():
        with open(target, "x", encoding="utf-8") as file:
            file.write(recipe_text(own, path))
    return {"recipes": list(map(str, recipes)), "guessed": guess.what, "notes": guess.notes}


def _guess(root: Path, names: list[str], examiner: Examiner) -> Guess:
    annotated = next(filter(None, (layout(root, names) for layout in _LAYOUTS)), None)
    pictures = splits.training(pictures_among(names))
    if not (annotated or pictures):
        raise PackError(f"there are no pictures under {root}")
    guess = annotated or pairs.guess(root, pictures, examiner) or folders.guess(root, pictures)
    guess.validation = guess.validation or splits.validation_of(guess.source, root, names)
    add_settings(guess, root, names, examiner)
    if not annotated:
        taken = {name for own in guess.pictures.values() for name in own}
        taken |= {name for name in names if guess.validation and split_of(name) == "val"}
        folders.note_unused(guess, root, names, taken)
    return guess
