"""Recognises scans that have label volumes, and chooses the settings for whole volumes."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from packer import text
from packer.commands.init import cases, segmentations
from packer.commands.init.contents import SCAN_EXTENSIONS, common_folder, with_extension
from packer.commands.init.examining import Examined, Examiner, spread
from packer.commands.init.guess import Guess
from packer.files.locators import locate
from packer.sources.paths.listing import natural
from packer.sources.paths.splits import words
from reader.errors import PackError

_LABEL_WORDS = {
    "mask", "masks", "msk", "label", "labels", "labelmap", "seg", "segs", "segmentation",
    "segmentations", "annotation", "annotations",
}  # fmt: skip
_MOST_KINDS = 24  # of file, whose values are looked at
_PERCENTILES = [0.5, 99.5]  # as in nnU-Net


def guess(root: Path, pictures: list[str], examiner: Examiner) -> Guess | None:
    if segmented := _segmented(root, pictures, examiner):
        return segmented
    if not (scans := with_extension(pictures, *SCAN_EXTENSIONS)):
        return None
    top = common_folder(pictures)
    folder, prefix = root / top, posixpath.join(top, "")
    names = [name.removeprefix(prefix) for name in scans]
    labels = _labels(folder, names, len(pictures), examiner)
    if len(labels) in (0, len(pictures)):
        return None
    if not (found := cases.find(labels, sorted(set(names) - set(labels)))):
        raise unpaired(folder, labels)
    patterns = [partner.pattern for partner in found.partners]
    what = "volumes with masks" + f", in {len(patterns)} channels" * (len(patterns) > 1)
    members = {"image": found.partners, "mask": [found.target]}
    result = cases.guess(what, "volumes", root, top, members)
    if others := sorted(set(labels) - set(found.target.files.values())):
        result.notes.append(
            f"label volumes that the pattern leaves out: {text.some(others, 3)}. If they are "
            "further structures, give each a member of kind: mask, or merge them"
        )
        # The images' pattern may fit them too.
        if any(cases.member(pattern, others).files for pattern in patterns):
            result.keys.setdefault("on_error", ("skip", "some files have no partner"))
    return result


def _segmented(root: Path, pictures: list[str], examiner: Examiner) -> Guess | None:
    """A DICOM SEG goes with DICOM scans, if there are any, and a Slicer file with volumes."""
    if not (masks := segmentations.among(root, pictures)):
        return None
    others = sorted(set(pictures) - set(masks), key=natural)
    dicom = [name for name in others if segmentations.is_dicom(name)]
    scans, whole = segmentations.dicom_scans(root, dicom, examiner)
    if scans and (in_dicom := [name for name in masks if segmentations.is_dicom(name)]):
        masks = in_dicom
    elif volumes := with_extension(others, *SCAN_EXTENSIONS):
        labels = set(_labels(root, volumes, len(pictures), examiner))
        if len(labels) > len(masks) and not scans:
            return None  # most cases have a plain label volume
        if images := {name: [name] for name in volumes if name not in labels}:
            scans, whole = images, True
    flat = (name for name in others if not with_extension([name], *SCAN_EXTENSIONS))
    if not (scans := scans or {name: [name] for name in flat if not segmentations.is_dicom(name)}):
        return None
    if not (found := segmentations.guess(root, masks, scans, whole, examiner)):
        raise unpaired(root, masks)
    return found


def unpaired(folder: Path, labels: list[str]) -> PackError:
    return PackError(
        f"{text.some(labels, 3)} under {folder} seem to be label volumes, but no pattern joins "
        "them to their images. Write a recipe like this one, where a pattern may also name the "
        "folder of a DICOM series:\n"
        '  source: {type: volumes, members: {image: "scans/{case}", mask: "{case}_seg.nii.gz"}}\n'
        "  fields: {mask: {kind: mask}}"
    )


def _labels(folder: Path, names: list[str], pictures: int, examiner: Examiner) -> list[str]:
    """By a word in their paths, or else by the values of one file of each kind of name."""
    worded = {name for name in names if words(name) & _LABEL_WORDS}
    labels, kinds = worded if len(worded) < pictures else set(), defaultdict(list)
    for name in names:
        if name not in labels:
            kinds[re.sub(r"[\d.]+", "0", name)].append(name)
    groups = spread(list(kinds.values()), _MOST_KINDS)
    looks = examiner.examine(
        [[locate(folder, name) for name in spread(group, 2)] for group in groups]
    )
    for group, seen in zip(groups, looks, strict=True):
        if all(one.labels for one in seen):
            labels.update(group)
    return [name for name in names if name in labels]


def add_settings(guess: Guess, seen: list[Examined]) -> None:
    """`seen` is the look at the images. Unless the layout has said so, air tells what is CT."""
    settings = guess.keys
    unknown = (), (1, 1, 1)  # of a volume that does not say where it lies
    if all(one.header.planes or one.header.spacing not in unknown for one in seen if one.header):
        settings["spacing"] = "median", "or mm along D, H, W, such as [3, 1.5, 1.5]"
    if all(one.air for one in seen if one.header) if guess.ct is None else guess.ct:
        scaling = {"zscore": "foreground", "percentiles": _PERCENTILES}
        settings["normalize"] = scaling, "CT: one scale for all, measured under the masks"
    else:
        settings["normalize"] = {"zscore": "volume"}, "each volume by its own mean and std"
