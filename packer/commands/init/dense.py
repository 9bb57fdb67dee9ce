"""Recognises optical flow and depth maps beside their pictures."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from packer import text
from packer.commands.init import cases
from packer.commands.init.contents import common_folder
from packer.commands.init.examining import Examiner, spread
from packer.commands.init.guess import Guess
from packer.files.locators import locate
from packer.formats.axes import as_flow
from packer.formats.interface import Header
from packer.planning.field_names import is_coded_flow
from packer.sources.paths.splits import words

_DISPARITY = {"disp", "disparity", "disparities"}
_WORDS = {"flow": {"flow", "flows"}, "depth": {"depth", "depths", *_DISPARITY}}
# What such data sets have besides their frames.
_NO_FRAMES = {
    "occ", "occlusion", "occlusions", "invalid", "mask", "masks", "label", "labels", "seg",
    "semantic", "instance", "obj", "oids", "mb", "normal", "normals", "viz", "albedo",
    *_WORDS["flow"], *_WORDS["depth"],
}  # fmt: skip
TRUTH = {"gt", "gts", "truth", "groundtruth"}
_KITTI_STEPS = {"flow": 64, "disp": 256}
_MOST_KINDS = 24  # of file name, whose headers are looked at


def files(root: Path, pictures: list[str], examiner: Examiner) -> dict[str, list[str]]:
    """The files of each kind. But for .flo and .dpt, both path and header must say so."""
    found: dict[str, list[str]] = {kind: [] for kind in _WORDS}
    top, groups = common_folder(pictures), defaultdict(list)
    for name in pictures:
        if name.lower().endswith(".flo"):
            found["flow"].append(name)
        elif name.lower().endswith(".dpt"):
            found["depth"].append(name)
        elif re.search("(?i)flow|depth|disp", below := name[len(top) :]):
            for kind in [kind for kind, telling in _WORDS.items() if words(below) & telling]:
                groups[kind, re.sub(r"\d+", "0", "/".join(_hints(below, kind)))].append(name)
    chosen = spread(list(groups), _MOST_KINDS)
    looks = examiner.examine([[locate(root, groups[key][0])] for key in chosen])
    for key, (seen,) in zip(chosen, looks, strict=True):
        if seen.header and _holds(key[0], seen.header):
            found[key[0]] += groups[key]
    if not any(found.values()):
        found["depth"] = _beside_views(root, pictures, examiner)
    return {kind: files for kind, files in found.items() if files}


def _beside_views(root: Path, pictures: list[str], examiner: Examiner) -> list[str]:
    """Disparities that are not named so: a PFM, or a ground truth in fractions, of two views."""
    start = len(common_folder(pictures))
    maps = [n for n in pictures if n.lower().endswith(".pfm") or words(n[start:]) & TRUTH]
    if not maps:
        return []
    views = {word for name in set(pictures).difference(maps) for word in words(name[start:])}
    if not {"left", "right"} <= views:
        return []
    (looks,) = examiner.examine([[locate(root, name) for name in spread(maps, 4)]])
    fitting = (
        seen.header
        and _holds("depth", seen.header)
        and (seen.header.format == "pfm" or not seen.indices)
        for seen in looks
    )
    return maps if all(fitting) else []


def _hints(name: str, kind: str) -> list[str]:
    """What tells one kind of file from another: not the names of scenes."""
    said = [part for part in name.split("/") if words(part) & _WORDS[kind]]
    return [*said, posixpath.splitext(name)[1]]


def _holds(kind: str, header: Header) -> bool:
    floats = "float" in header.dtype
    header = as_flow(header) if kind == "flow" else header
    if header.frames and not (header.frames == 1 and header.unnamed_axes):  # as (1, H, W)
        return False
    if kind == "depth":
        return header.channels == 1 or (header.channels == 3 and header.format == "exr")
    return (floats and header.channels in (2, 3)) or is_coded_flow(header)


def guess(root: Path, pictures: list[str], kind: str, targets: list[str]) -> Guess | None:
    top = common_folder(pictures)
    prefix, dense = posixpath.join(top, ""), set(targets)
    frames = [name.removeprefix(prefix) for name in pictures if name not in dense]
    frames = [name for name in frames if not words(name) & _NO_FRAMES]
    # Of KITTI's two, flow_occ has all that is known.
    relative = sorted((name.removeprefix(prefix) for name in targets), key=lambda n: "_noc" in n)
    if not (found := cases.find(relative, frames)):
        return None
    if kind == "flow":
        found = _as_in_kitti(found, relative, frames)
    members = {"image": found.partners[0]}
    said = words(found.target.pattern)
    unnamed = kind == "depth" and not said & {"dpt", *_WORDS["depth"]}
    unnamed &= any("right" in words(partner.pattern) for partner in found.partners)
    disparity = unnamed or (kind == "depth" and bool(said & _DISPARITY))
    if (kind == "flow" or disparity) and (next_frame := _other_frame(found, frames, disparity)):
        members["image2"] = next_frame
    members[field := "disparity" if disparity else kind] = found.target
    why = "its vectors move with the picture" if kind == "flow" else "holes are never blended"
    listed = {name: [member] for name, member in members.items()}
    result = cases.guess(f"pictures with {field}", "pairs", root, top, listed)
    result.set_field(field, {"kind": field} | _steps(top, found.target.pattern), why)
    if unnamed:
        result.notes.append(
            f"{found.target.pattern} is taken for disparities, since it lies beside two views; "
            "if it holds depths, write kind: depth"
        )
    if kind == "flow" and "image2" not in members:
        result.notes.append("no second frame has a flow's name; ClipDataset gives neighbours")
    return result


def _steps(top: str, pattern: str) -> dict[str, int]:
    """KITTI's folders tell how many steps of a 16-bit file make a pixel."""
    kitti = re.search(r"(?:^|/)(flow|disp)_(?:occ|noc)(?:_[01])?/.*\.png$", f"{top}/{pattern}")
    return {"steps_per_pixel": _KITTI_STEPS[kitti[1]]} if kitti else {}


def _other_frame(found: cases.Cases, frames: list[str], stereo: bool) -> cases.CaseMember | None:
    """The next frame or the right view. In another folder, a namesake may be another rendering."""
    first, *others = found.partners
    if stereo:
        right = re.sub(r"\bimage_2\b", "image_3", re.sub(r"\bleft\b", "right", first.pattern))
        if right != first.pattern and (view := cases.member(right, frames)).files:
            return view
    folder = posixpath.dirname(first.pattern)
    return next((member for member in others if posixpath.dirname(member.pattern) == folder), None)


def _as_in_kitti(found: cases.Cases, flows: list[str], frames: list[str]) -> cases.Cases:
    """KITTI's flow CASE_10 leads from the frame CASE_10 to CASE_11."""
    first = found.partners[0].pattern
    next_frame = cases.member(first.replace("{case}.", "{case}_11."), frames)
    if not (next_frame.files and all(key[0].endswith("_10") for key in found.target.files)):
        return found
    return cases.Cases(
        cases.member(found.target.pattern.replace("{case}.", "{case}_10."), flows),
        [cases.member(first.replace("{case}.", "{case}_10."), frames), next_frame],
    )


def note_others(guess: Guess, found: dict[str, list[str]]) -> None:
    served = {n for name, files in guess.pictures.items() if name in guess.fields for n in files}
    packed = {name for files in guess.pictures.values() for name in files}
    for kind, names in found.items():
        if rest := [name for name in names if name not in served]:
            fate = "packed as images" if packed.intersection(rest) else "left out"
            guess.notes.append(
                f"{kind} files that are {fate}: {text.some(rest, 3)}. "
                f"In a pairs source, give them a member of kind: {kind}"
            )
