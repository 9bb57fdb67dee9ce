"""Finds folders that are hardly meant as classes, and files that are hardly meant as samples."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection

from packer import text
from packer.sources.context import SourceContext
from packer.sources.labels.doubts import as_recipe_value
from packer.sources.paths.listing import recorded, stem_of
from packer.sources.paths.splits import are_splits, split_of

_PICTURES = {"images", "imgs", "jpegimages", "imagestr"}
_ANNOTATIONS = {"masks", "labels", "annotations", "segmentationclass", "labelstr"}
_MASK_SUFFIX = re.compile(r"(?i)(.+)([-_.](?:mask|seg|segmentation|label|gt)(?:_[0-9])?)")


def check_folders(classes: set[str], context: SourceContext) -> None:
    paths = [name.split("/") for name in sorted(classes - {"."})]
    for level in range(max(map(len, paths), default=0)):
        deep = [path for path in paths if len(path) > level]
        names = sorted({path[level] for path in deep})
        if are_splits(names):
            one = next((name for name in names if split_of(name) == "train"), names[0])
            words = {"one": _pattern(deep, level, one), "all": _pattern(deep, level, "{split}")}
            context.findings.add("splits_as_classes", text.some(names), words=words)
            return  # the depth of the classes shows once the splits are out of the way
    if len({path[0] for path in paths}) == len(paths):
        return  # first folders and whole paths part the pictures alike
    shallowest, words = min(map(len, paths), default=0), {"classes": as_recipe_value(classes)}
    for path in paths:
        if len(path) > shallowest:
            context.findings.add("class_nested", "/".join(path), words=words)


def _pattern(paths: list[list[str]], level: int, split: str) -> str:
    """With `split` at that level, and {label} at the first other one where the paths differ."""
    folders = ["*"] * max(map(len, paths))
    others = [at for at in range(len(folders)) if at != level]
    differing = [at for at in others if len({p[at] for p in paths if len(p) > at}) > 1]
    folders[level] = split
    if label := (differing or [at for at in others if at > level])[:1]:
        folders[label[0]] = "{label}"
    return "/".join([*folders[: max([level, *label]) + 1], "**"])


def check_masks(names: Collection[str], context: SourceContext) -> None:
    """Finds the masks of other pictures: masks/ beside images/, or a_mask.png beside a.png."""
    for name, members in (_masks_apart(names) or _masks_beside(names)).items():
        context.findings.add("masks_as_classes", recorded(name), words={"members": members})


def _masks_apart(names: Collection[str]) -> dict[str, str]:
    """Each mask, with the `members` that would pair it."""
    folders = {part for path in set(map(posixpath.dirname, names)) for part in path.split("/")}
    pictures = min((folder for folder in folders if folder.lower() in _PICTURES), default=None)
    apart = {folder for folder in folders if pictures and folder.lower() in _ANNOTATIONS}
    masks = {}
    for name in names:
        if found := apart.intersection(parts := name.split("/")):
            above = "**/" * (parts[0] not in found)
            masks[name] = f'{{image: "{above}{pictures}/**", mask: "{above}{min(found)}/**"}}'
    return masks


def _masks_beside(names: Collection[str]) -> dict[str, str]:
    """A stray mustang_gt.jpg beside mustang.jpg is none: a good part of its folder must be so."""
    by_stem = {stem_of(name): name for name in names}
    masks = {}
    for name in names:
        if (marked := _MASK_SUFFIX.fullmatch(stem_of(name))) and marked[1] in by_stem:
            start = "{label}/{name}" if name.count("/") == 1 else "**/{name}"
            image, mask = (path[len(marked[1]) :] for path in (by_stem[marked[1]], name))
            masks[name] = f'{{image: "{start}{image}", mask: "{start}{mask}"}}'
    files, marks = (Counter(map(posixpath.dirname, some)) for some in (names, masks))
    often = {folder for folder, count in marks.items() if 5 * count >= files[folder]}
    return {name: members for name, members in masks.items() if posixpath.dirname(name) in often}
