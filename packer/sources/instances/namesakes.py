"""Finds the picture of a label file that also names one.

Files are often renamed after they were labelled, so a label file's own name counts for more than
the name that is written in it.
"""

import posixpath
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.recipe.instance_keys import LabelMe, Voc
from packer.sources.context import SourceContext
from packer.sources.instances.label_files import LabelFile, bare
from packer.sources.paths.finder import Found, find_files
from packer.sources.paths.listing import composed, walk
from packer.sources.pictures.slices import looks_like_picture

ANNOTATIONS = ("source", "annotations")


def label_names(folder: Path, extension: str) -> list[str]:
    if names := [name for name in walk(folder) if name.lower().endswith(extension)]:
        return names
    raise RecipeError(f"there is no {extension} file in {folder}", ANNOTATIONS)


def image_folders(source: Voc | LabelMe, context: SourceContext) -> list[Path]:
    written = [source.images] if isinstance(source.images, str) else source.images or ()
    return [context.origin.existing(name, ("source", "images"), folder=True) for name in written]


def find_pictures(
    files: Sequence[LabelFile],
    every_name: Collection[str],
    folders: Sequence[Path],
    context: SourceContext,
    otherwise: Callable[[LabelFile], bool] = lambda file: False,
    whole: bool = True,
) -> None:
    """Gives each file its picture, or rejects it, unless it gets one `otherwise`.

    `every_name` are the label files in the folder. If the `whole` folder is asked for, pictures
    that have none are a finding.
    """
    owners = set(map(_stem, every_name))
    tries = {file.name: _names(file, owners) for file in files}
    reasons: dict[str, Unreadable] = {}
    for turn in range(3):
        asked = [(f, name) for f in files if not f.picture for name in tries[f.name][turn:][:1]]
        results = find_files(folders, (name for _, name in asked), context)
        for file, name in asked:
            if isinstance(result := results[name], Unreadable):
                reasons.setdefault(file.name, result)
            elif looks_like_picture(result.relative) or name != bare(file.name):
                file.picture = result
    pictures = [
        Found(locate(folder, name), name)
        for folder in folders
        for name in filter(looks_like_picture, walk(folder))
    ]
    stems, taken = {_stem(picture.relative) for picture in pictures}, set()
    for file in files:
        if not (file.picture or otherwise(file)):
            named = f" (it names {file.written})" if file.written else ""
            advice = "set images to the pictures' folder, or remove the label file"
            reason = reasons.get(file.name, "there is none")
            context.reject(file.name, f"no picture is its own{named}: {reason}; {advice}")
        elif file.picture:
            if file.picture.file in taken:
                context.findings.add("image_repeated", f"{file.picture.name}, in {file.name}")
            taken.add(file.picture.file)
            own, written = _stem(file.name), _stem(file.written)
            if written != own and written in stems and _stem(file.picture.relative) == own:
                context.findings.add("picture_disputed", f"{file.name} names {file.written}")
    rejected = owners - {_stem(file.name) for file in files if file.picture}
    for picture in pictures if whole else ():
        if picture.file not in taken and _stem(picture.relative) not in rejected:
            context.findings.add("picture_unlabelled", picture.name)


def _names(file: LabelFile, owners: Collection[str]) -> list[str]:
    """What to look for, in order. Another label file's namesake is not this one's picture."""
    own, written = bare(file.name), file.written.replace("\\", "/")
    if _stem(written) == _stem(file.name):  # it tells a.jpg from a.png
        beside = posixpath.join(posixpath.dirname(own), posixpath.basename(written))
        return [beside, written, own]
    return [own, written] if written and _stem(written) not in owners else [own]


def _stem(path: str) -> str:
    name = composed(posixpath.basename(path.replace("\\", "/"))).casefold()
    return bare(name) if looks_like_picture(name) or name.endswith((".xml", ".json")) else name
