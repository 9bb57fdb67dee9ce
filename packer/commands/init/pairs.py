"""Recognises pairs by the words in their paths: image and mask, low and full dose, LR and HR."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from posixpath import dirname
from statistics import mode

from packer.commands.init.contents import base_stem, common_folder
from packer.commands.init.dense import TRUTH
from packer.commands.init.examining import Examiner, spread
from packer.commands.init.guess import Guess
from packer.errors import RecipeError
from packer.files.locators import locate
from packer.sources.paths.listing import stem_of
from packer.sources.paths.pattern import Pattern
from packer.sources.paths.splits import TRAIN, words

_ROLES = [
    {"lr": {"lr", "lowres", "lq"}, "hr": {"hr", "highres", "hq", "gt"}},
    {
        "low": {"low", "quarter", "ldct", "qd", "ld"},
        "full": {"full", "high", "ndct", "fd", "nd", "normal"},
    },
    {
        "image": {"image", "images", "img", "imgs", "jpegimages", "rgb"},
        "mask": {
            "mask", "masks", "label", "labels", "annotations", "seg", "segmentationclass", "gt",
        },
    },
    {
        "input": {"input", "inputs", "noisy", "source"},
        "target": {"target", "targets", "clean", "gt"},
    },
]  # fmt: skip
_MASK_WORDS = _ROLES[2]["mask"] | {"annot", "segmentation", "groundtruth"}
_FEW_COLOURS = 32
_MATCHED = 0.8  # the least share of files with a partner


def guess(root: Path, pictures: list[str], examiner: Examiner) -> Guess | None:
    top = common_folder(pictures)
    names = [name[len(top) :].removeprefix("/") for name in pictures]
    found = (
        _by_words(root / top, names)
        or _by_masks(root / top, names, examiner)
        or _frames(root / top, names)
        or _beside_truth(root / top, names)
    )
    if found:
        found.pictures = {
            field: [posixpath.join(top, name) for name in files]
            for field, files in found.pictures.items()
        }
    return found


def _by_words(folder: Path, names: list[str]) -> Guess | None:
    for roles in _ROLES:
        first, second = roles.values()
        for one in _groups(names, first, second):
            for two in _groups(names, second, set()):
                if set(one).isdisjoint(two) and (found := _matched(one, two)):
                    return _guess(
                        folder, dict(zip(roles, found[0], strict=True)), [one, two], found[1]
                    )
    return None


def _by_masks(folder: Path, names: list[str], examiner: Examiner) -> Guess | None:
    """Masks by their word or by their few colours, beside pictures of any name."""
    candidates = _groups(names, _MASK_WORDS, set())
    places = {name: name.partition("/")[0] for name in names if "/" in name}
    if not candidates and len(places) == len(names) and len(set(places.values())) == 2:
        halves = [[n for n in names if places[n] == top] for top in sorted(set(places.values()))]
        if _matched(*halves):
            seen = examiner.examine(
                [[locate(folder, name) for name in spread(half, 4)] for half in halves]
            )
            few = [all(0 < len(one.colours) <= _FEW_COLOURS for one in half) for half in seen]
            candidates = [halves[few.index(True)]] if sum(few) == 1 else []
    for masks in candidates:
        images = sorted(set(names) - set(masks))
        if images and (found := _matched(images, masks)):
            members, lone = found
            return _guess(folder, {"image": members[0], "mask": members[1]}, [images, masks], lone)
    return None


def _beside_truth(folder: Path, names: list[str]) -> Guess | None:
    """A few folders of namesakes, of which one is the ground truth, are no classes."""
    places = defaultdict(list)
    for name in names:
        places[name.partition("/")[0]].append(name)
    fields = {re.sub(r"\W", "_", place): place for place in places}
    truths = [field for field in fields if re.sub("_", "", field).lower() in TRUTH]
    if not truths or not 2 <= len(fields) == len(places) <= 7:
        return None
    stems = [{stem_of(name.partition("/")[2]) for name in files} for files in places.values()]
    shared = set.intersection(*stems)
    if len(shared) < _MATCHED * max(map(len, stems)) or not all(map(str.isidentifier, fields)):
        return None
    members = {field: fields[field] for field in sorted(fields, key=truths.__contains__)}
    lone = sum(len(some - shared) for some in stems)
    return _guess(folder, members, [places[place] for place in members.values()], lone)


def _guess(folder: Path, members: dict[str, str], files: list[list[str]], lone: int) -> Guess:
    if "low" in members:
        members = {name: place.replace("{group}", "{patient}") for name, place in members.items()}
    source = {"type": "pairs", "root": folder, "members": members}
    result = Guess(
        f"pairs of {' and '.join(members)}", source, dict(zip(members, files, strict=True))
    )
    result.skip_lone(lone)
    return result


def _groups(names: list[str], wanted: set[str], unwanted: set[str]) -> list[list[str]]:
    """The files that have one of the words, by the folder that has it or else by the word."""
    groups = defaultdict(list)
    for name in names:
        *folders, base = name.split("/")
        if words(base) & unwanted and not any(words(part) & wanted for part in folders[-1:]):
            continue
        for part in folders:
            if words(part) & wanted and not words(part) & unwanted:
                groups[part].append(name)
        for word in words(base) & wanted:
            groups[f"/{word}"].append(name)
    ranked = [groups[key] for key in sorted(groups, key=lambda key: (not words(key) & TRAIN, key))]
    # One of several scales, such as LR/X2.
    firsts = [[n for n in files if dirname(n) == dirname(files[0])] for files in ranked[:12]]
    return ranked[:12] + [first for first in firsts if first not in ranked]


def _matched(one: list[str], two: list[str]) -> tuple[list[str], int] | None:
    """The two members as folders or patterns, and how many files have no partner."""
    for members, keys in _candidates(one, two):
        shared = set(keys[0]) & set(keys[1])
        unique = all(len(set(side)) == len(side) for side in keys)
        enough = len(shared) >= _MATCHED * max(len(one), len(two))
        if unique and enough and members[0] != members[1]:
            return members, len(one) + len(two) - 2 * len(shared)
    return None


def _candidates(one: list[str], two: list[str]) -> Iterator[tuple[list[str], list[list[str]]]]:
    both = one, two
    roots = [common_folder(side) for side in both]
    folders = [f"{root}/" for root in roots]
    if all(roots) and not (folders[0].startswith(folders[1]) or folders[1].startswith(folders[0])):
        below = zip(folders, both, strict=True)
        yield roots, [[stem_of(name[len(folder) :]) for name in side] for folder, side in below]
    if any(len({name.count("/") for name in side}) > 1 for side in both):
        return
    stems = [[base_stem(name) for name in side] for side in both]
    starts = [re.sub(r"\d+$", "", os.path.commonprefix(side)) for side in stems]
    ends = [os.path.commonprefix([stem[::-1] for stem in side])[::-1] for side in stems]
    # Numbers that all names happen to end on may differ in another split.
    worded = [re.sub(r"^[^A-Za-z]*?(?=[-_.]?[A-Za-z]|$)", "", end) for end in ends]
    ends = [re.sub(r"^\d+", "", end) for end in ends]
    lasts = [mode(re.sub(r".*(?=[-_.])|.*", "", stem, count=1) for stem in side) for side in stems]
    for before in (["", ""], starts):
        for after in (["", ""], worded, ends, lasts, ["", lasts[1]]):
            members = [_pattern(*parts) for parts in zip(both, before, after, strict=True)]
            try:
                yield members, list(map(_keys, members, both))
            except RecipeError:  # a name holds a brace
                return


def _pattern(names: list[str], before: str, after: str) -> str:
    *folders, bases = zip(*(name.split("/") for name in names), strict=True)
    varying = iter(["group", *(f"group{n}" for n in range(2, len(folders) + 1))])
    parts = [level[0] if len(set(level)) == 1 else f"{{{next(varying)}}}" for level in folders]
    extensions = {base[len(stem_of(base)) :].lower() for base in bases}
    extension = bases[0][len(stem_of(bases[0])) :] if len(extensions) == 1 else ".*"
    return "/".join([*parts, f"{before}{{name}}{after}{extension}"])


def _keys(written: str, names: list[str]) -> list[str]:
    pattern = Pattern(written, ())
    matches = [pattern.match(name.removeprefix(pattern.prefix)) for name in names]
    return ["/".join(match.parts.values()) for match in matches if match]


def _frames(folder: Path, names: list[str]) -> Guess | None:
    """Many folders that all hold the same few names, such as frame0, frame1 and frame2."""
    by_place = defaultdict(list)
    for name in names:
        by_place[dirname(name)].append(posixpath.basename(name))
    bases = next(iter(by_place.values()))
    alike = all(
        in_place == bases and place and "/" not in place for place, in_place in by_place.items()
    )
    if not (alike and len(by_place) >= 5 and 2 <= len(bases) <= 7):
        return None
    if not all(re.fullmatch(r"[A-Za-z]\w*", stem_of(base)) for base in bases):
        return None
    members = {stem_of(base): f"{{name}}/{base}" for base in bases}
    return _guess(folder, members, [[f"{place}/{base}" for place in by_place] for base in bases], 0)
