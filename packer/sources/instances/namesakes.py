"""Finds the picture of a label file that also names one.

Files are often renamed after they were labelled, so a label file's own name counts for more than
the name that is written in it.
"""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.recipe.instance_keys import LabelMe, Voc
from packer.sources.context import SourceContext
from packer.sources.instances.label_files import LabelFile, bare
from packer.sources.paths.caches import uncached_pictures
from packer.sources.paths.finder import Found, find_files
from packer.sources.paths.listing import composed, walk
from packer.sources.pictures.slices import looks_like_picture

ANNOTATIONS = ("source", "annotations")


def label_names(folder: Path, extension: str) -> list[str]:
    if names := [name for name in walk(folder) if name.lower().endswith(extension)]:
        return names
    raise RecipeError(f"there is no {extension} file in {folder}", ANNOTATIONS)


def image_folders(source: Voc | LabelMe, context: SourceContext) -> list[Path]:
    return [context.folder(name, "images") for name in text.as_list(source.images)]


def find_pictures(
    files: Sequence[LabelFile],
    every_name: Collection[str],
    folders: Sequence[Path],
    source: Voc | LabelMe,
    context: SourceContext,
    otherwise: Callable[[LabelFile], bool] = lambda file: False,
) -> None:
    """Gives each file its picture, or rejects it, unless it gets one `otherwise`.

    `every_name` are the label files in the folder.
    """
    owners = set(map(shared_name, every_name))
    pictures = pictures_in(folders)
    times = Counter(shared_name(picture.relative) for picture in pictures)
    # With its extension, a picture's name cannot lead to a cached copy beside it.
    endings = {stem: posixpath.splitext(p.relative)[1] for p in pictures
               if times[stem := shared_name(p.relative)] == 1}  # fmt: skip
    tries = {file.name: _names(file, owners, source.picture == "named") for file in files}
    reasons: dict[str, Unreadable] = {}
    for turn in range(3):
        asked = [(f, name) for f in files if not f.picture for name in tries[f.name][turn:][:1]]
        whole = {
            name: name if looks_like_picture(name) else name + endings.get(shared_name(name), "")
            for _, name in asked
        }
        results = find_files(folders, whole.values(), context)
        for file, name in asked:
            if isinstance(result := results[whole[name]], Unreadable):
                reasons.setdefault(file.name, result)
            elif looks_like_picture(result.relative) or name != bare(file.name):
                file.picture = result
    for file in files:
        if not (file.picture or otherwise(file)):
            named = f" (it names {file.written})" if file.written else ""
            advice = "set images to the pictures' folder, or remove the label file"
            reason = reasons.get(file.name, "there is none")
            context.reject(file.name, f"no picture is its own{named}: {reason}; {advice}")
    if source.picture is UNSET:
        _check_disputes(files, owners, times, context)
    if not (isinstance(source, Voc) and source.files is not None):
        taken = {file.picture.file for file in files if file.picture}
        rejected = owners - {shared_name(file.name) for file in files if file.picture}
        for picture in pictures:
            if picture.file not in taken and shared_name(picture.relative) not in rejected:
                context.findings.add("picture_unlabelled", picture.name)


def pictures_in(folders: Sequence[Path]) -> list[Found]:
    return [Found(locate(f, name), name) for f in folders for name in uncached_pictures(walk(f))]


def _check_disputes(
    files: Sequence[LabelFile], owners: set[str], pictures: Collection[str], context: SourceContext
) -> None:
    """A file that names a picture with a label file of its own was copied from that one."""
    claims = [
        (file, written)
        for file in files
        if file.picture and shared_name(file.picture.relative) == shared_name(file.name)
        if (written := shared_name(file.written)) != shared_name(file.name) and written in pictures
    ]
    settled = owners - {shared_name(file.name) for file, _ in claims}
    for file, written in claims:
        if written not in settled:
            context.findings.add("picture_disputed", f"{file.name} names {file.written}")


def _names(file: LabelFile, owners: Collection[str], named_first: bool) -> list[str]:
    """What to look for, in order. Another label file's namesake is not this one's picture."""
    namesake, written = bare(file.name), file.written.replace("\\", "/")
    # The written name tells a.jpg from a.png.
    if shared_name(written) == shared_name(file.name) or (written and named_first):
        beside = posixpath.join(posixpath.dirname(namesake), posixpath.basename(written))
        return [beside, written, namesake]
    return [namesake, written] if written and shared_name(written) not in owners else [namesake]


def shared_name(path: str) -> str:
    """What a label file and its picture have in common."""
    name = composed(posixpath.basename(path.replace("\\", "/"))).casefold()
    return bare(name) if looks_like_picture(name) or name.endswith((".xml", ".json")) else name
