"""Picks the layout that fits a folder, and writes its recipe."""

import os
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import Any

from packer.commands.init import (
    coco,
    dense,
    folders,
    instances,
    leftovers,
    nnunet,
    pairs,
    rows,
    splits,
    videos,
    volumes,
)
from packer.commands.init.contents import (
    check_encoding,
    contents,
    is_archive,
    pictures_among,
    with_extension,
)
from packer.commands.init.examining import Examiner
from packer.commands.init.guess import Guess
from packer.commands.init.recipe_text import recipe_text
from packer.commands.init.settings import add_settings
from packer.commands.init.settling import settled
from packer.errors import RecipeError
from packer.files.archives import TAR_EXTENSIONS
from packer.files.locators import locate, reading_archives
from packer.files.tar_copies import TarCopies
from packer.output.folder import PRIVATE
from packer.planning.sharding import compact_advice
from packer.recipe.keys import Limits
from packer.runners.pool import Pool
from packer.sources.instances import coco_json
from packer.sources.paths.listing import stem_of
from packer.sources.pictures.slices import looks_like_video
from reader.errors import PackError
from reader.machine import available_memory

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
    """A validation or test split gets a second recipe, `like` the first one's pack."""
    given = Path(os.path.abspath(folder))
    path = Path(output or f"{stem_of(given.name) if given.is_file() else given.name}.yaml")
    if os.path.lexists(path):
        raise RecipeError(f"{path} exists and is left as it is; name another recipe with -o")
    private = path.absolute().with_suffix(".pack") / PRIVATE
    with (
        TarCopies(private, Limits().unpacked_bytes) as copies,
        reading_archives(Limits().unpacked_bytes),
        closing(Pool(2, Limits().seconds_per_file)) as pool,
    ):
        root, names = contents(given)
        named = given.name in names and root != given and not is_archive(given.name)
        if named:
            check_encoding(root, [given.name])
        examiner = Examiner(copies.shared_with(pool))
        if named and looks_like_video(given.name):
            first = videos.single(root, given.name, examiner)
        else:
            first = _guess(root, names, named, examiner)
        recipes = {path: (guess := settled(deepcopy(first), examiner))}
        _advise_compact(guess, root, names)
        other_path = path.with_name(f"{path.stem}-{guess.held_out}{path.suffix}")
        split = "validation" if guess.held_out == "val" else "test"
        if guess.validation and os.path.lexists(other_path):
            guess.notes.append(f"a {split} split; {other_path} exists and is left as it is")
        elif guess.validation:
            what = f"the {split} split of {path.name}"
            recipes[other_path] = settled(_held_out(first, guess, what, path), examiner)
    path.parent.mkdir(parents=True, exist_ok=True)
    notes = []
    for target, guessed in recipes.items():
        with open(target, "x", encoding="utf-8") as file:
            file.write(recipe_text(guessed, path))
        notes += [
            note if guessed is guess else f"in {target.name}: {note}" for note in guessed.notes
        ]
        notes += _warnings(guessed, target.name)
    return {"recipes": list(map(str, recipes)), "guessed": guess.what, "notes": notes}


def _advise_compact(guess: Guess, root: Path, names: list[str]) -> None:
    """Only some samples were tried. Those in shards or tables are counted by those files' size."""
    stored, compact, in_file = guess.sample_bytes
    listed = next(iter(guess.pictures.values()), None) or splits.training(pictures_among(names))
    holders = [] if listed else splits.training(with_extension(names, *TAR_EXTENSIONS, ".parquet"))
    total = sum(locate(root, name).signature().size for name in holders)
    count = len(listed) or total / max(in_file, 1)
    if advice := compact_advice(int(stored * count), int(compact * count), available_memory()):
        guess.notes.append(advice[0].lower() + advice[1:])


def _held_out(first: Guess, training: Guess, what: str, path: Path) -> Guess:
    """`training` is the `first` guess once it is settled. Both splits are to be read alike."""
    changes = {k: v for k, v in (first.validation or {}).items() if v != first.source.get(k)}
    # Where the paths were written anew, this split's are found by its own trial.
    kept = first.source.keys() <= training.source.keys()
    source = (training if kept else first).source | changes
    source = {k: v for k, v in source.items() if v is not None or k not in changes}
    keys = (training if kept else first).keys.copy()
    keys["like"] = path.with_suffix(".pack").name, f"build {path.name} first"
    if training.held_out == "test" and "mask" not in source.get("members", ()):
        keys.pop("fields", None)
    return Guess(what, source, keys=keys)


def _warnings(guess: Guess, name: str) -> list[str]:
    asked = [
        f"{stop.message}. The build WILL STOP; the end of {name} says what to do"
        for stop in guess.stops
    ]
    return asked + [f"the build of {name} WILL STOP: {guess.problem}"] * bool(guess.problem)


def _guess(root: Path, names: list[str], named: bool, examiner: Examiner) -> Guess:
    """`named` says that the user has named one annotation file."""
    if every := videos.among(names):
        guess = videos.guess(root, every, names, examiner)
    else:
        every = pictures_among(names)
        guess = _of_pictures(root, names, every, named, examiner)
    guess.validation = guess.validation or splits.validation_of(guess.source, root, names)
    if guess.validation and guess.source.get("labels") in ("folders", "top", "number"):
        _check_validation(guess, root, every)
    if guess.source["type"] != "videos":
        add_settings(guess, root, names, examiner)
    leftovers.note_unused(guess, root, names)
    return guess


def _of_pictures(
    root: Path, names: list[str], every: list[str], named: bool, examiner: Examiner
) -> Guess:
    guess = next(filter(None, (layout(root, names) for layout in _LAYOUTS)), None)
    pictures = splits.training(every)
    if not guess or (guess.doubtful and not named):
        guess = nnunet.guess(root, every, names, examiner) or guess
    if not guess and named:
        raise PackError("that file is no COCO, YOLO, VOC or LabelMe file, nor a table of pictures")
    if not guess and not pictures:
        if names and with_extension(names, ".json") == names:
            coco_json.load(locate(root, names[0]))  # says what it is
        flow = ", only optical flow with no frames" * bool(with_extension(names, ".flo"))
        raise PackError(f"there are no pictures under {root}{flow}")
    if not guess or (guess.doubtful and not named):
        flows = splits.training(with_extension(names, ".flo"))
        guess = volumes.guess(root, pictures, examiner) or _plain(
            root, pictures, flows, every, examiner
        )
    listed = splits.list_of([name for name in names if "ImageSets/" in name], "Segmentation")
    if listed and guess.source["type"] == "pairs":
        guess.source["files"] = root / listed
    return guess


def _plain(
    root: Path, pictures: list[str], flows: list[str], every: list[str], examiner: Examiner
) -> Guess:
    """Pictures with masks go before those with depth, and after those with flow."""
    found = dense.files(root, pictures + flows, examiner)
    guess = pairs.guess(root, pictures, examiner)
    masks = set(guess.pictures.get("mask", ())) if guess else set()
    for kind, targets in found.items():
        masked = kind == "depth" and masks and masks.isdisjoint(targets)
        if not masked and (of_kind := dense.guess(root, pictures + flows, kind, targets)):
            guess = of_kind
            break
    guess = guess or folders.guess(root, pictures, every)
    dense.note_others(guess, found)
    return guess


def _check_validation(guess: Guess, root: Path, pictures: list[str]) -> None:
    """Its pictures must lie in class folders too."""
    ours, theirs = (Path(source["root"]) for source in (guess.source, guess.validation or {}))
    known, validated = (
        {(root / n).relative_to(top).parts[0] for n in pictures if top in (root / n).parents}
        for top in (ours, theirs)
    )
    if not known & validated:
        guess.notes.append(f"{theirs.name} has no class folders; its labels may be in a table")
        guess.validation = None
