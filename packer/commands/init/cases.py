"""Finds the patterns that join each target, such as a label volume or a flow, to its pictures."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from packer.commands.init.examining import spread
from packer.commands.init.guess import Guess
from packer.errors import RecipeError
from packer.sources.paths.listing import stem_of
from packer.sources.paths.pattern import Pattern

_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_MOST_PARTNERS = 8
_MATCHED = 0.8  # of the cases, which a further partner must have too


class CaseMember(NamedTuple):
    pattern: str
    files: dict[tuple[str, ...], str]  # by case; empty if two files are of one case


Members = dict[str, list[CaseMember]]  # by field, one for each file of its channels


class Cases(NamedTuple):
    target: CaseMember
    partners: list[CaseMember]


def member(pattern: str, names: list[str]) -> CaseMember:
    try:
        compiled = Pattern(pattern, ())
    except RecipeError:  # a name holds a brace
        return CaseMember(pattern, {})
    below = (n.removeprefix(compiled.prefix) for n in names if n.startswith(compiled.prefix))
    found = [match for name in below if (match := compiled.match(name))]
    files = {tuple(v for _, v in sorted(match.parts.items())): match.name for match in found}
    return CaseMember(pattern, files if len(files) == len(found) else {})


def guess(what: str, kind: str, root: Path, top: str, members: Members) -> Guess:
    """A source of this `kind` in the folder `top`. A member named mask is one."""
    source = {"type": kind, "root": root / top, "members": patterns_of(members)}
    why = "class indices; classes: [a, b] names them"
    fields = {"mask": {"kind": "mask"}} if "mask" in members else {}
    result = Guess(what, source, files_of(members, top), {"fields": (fields, why)})
    every = [member for channels in members.values() for member in channels]
    complete = set.intersection(*(set(member.files) for member in every))
    result.skip_lone(sum(len(member.files) - len(complete) for member in every))
    return result


def patterns_of(members: Members) -> dict[str, str | list[str]]:
    return {
        name: [member.pattern for member in channels] if channels[1:] else channels[0].pattern
        for name, channels in members.items()
    }


def files_of(members: Members, top: str) -> dict[str, list[str]]:
    prefix = posixpath.join(top, "")
    return {
        name: [prefix + file for member in channels for file in member.files.values()]
        for name, channels in members.items()
    }


def find(targets: list[str], pictures: list[str]) -> Cases | None:
    """Tries what a few targets have in common with pictures, and takes what fits most."""
    of_targets = cache(lambda pattern: member(pattern, targets))
    of_pictures = cache(lambda pattern: member(pattern, pictures))
    marked = {name: _marked(stem_of(name)) for name in pictures}
    best, most = None, 0
    for sample in spread(sorted(targets, key=lambda name: name.count("/")), 4):
        for case, names in _shared(sample, marked):
            groups = _groups(sample, case, names[0], targets)
            choices = [[*map(of_pictures, _patterns(n, case, groups, pictures))] for n in names]
            written = _patterns(sample, case, groups, targets)
            for target in map(of_targets, [*written, _loose(written[0])]):
                fitting = partial(_fitting, target)
                partners = [max(candidates, key=fitting) for candidates in choices]
                count = max(map(fitting, partners))
                if count > most and 2 * count >= len(target.files):
                    kept = {
                        partner.pattern: partner
                        for partner in partners
                        if fitting(partner) >= _MATCHED * count
                    }
                    best, most = Cases(target, list(kept.values())), count
    return best


def _fitting(one: CaseMember, other: CaseMember) -> int:
    return len(one.files.keys() & other.files.keys())


def _loose(pattern: str) -> str:
    """a_seg.nii may stand beside b_seg-manual.nii."""
    return re.sub(r"(\{case\}[-_.][A-Za-z]+)[^/.{]*(\.[^/{]+)$", r"\1*\2", pattern)


def _marked(text: str) -> str:
    """So that 1 is not found in 12."""
    return "\0".join(["", *_TOKEN.findall(text), ""])


def _shared(sample: str, marked: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Pieces of a path that may name its case, the likeliest first, each with its pictures."""
    pieces: list[str] = []
    for part in reversed(stem_of(sample).split("/")):
        tokens = _TOKEN.findall(part)
        ends = [at for at, token in enumerate(tokens) if token.isalnum()]
        spans = ["".join(tokens[start : end + 1]) for start in ends for end in ends if start <= end]
        pieces += sorted(spans, key=len, reverse=True)
    folders, seen = set(sample.split("/")[:-1]), list[list[str]]()
    for piece in sorted(pieces, key=lambda piece: len(piece) == 1):
        wanted = _marked(piece)
        names = [name for name, text in marked.items() if wanted in text]
        near = [len(folders.intersection(name.split("/"))) for name in names]
        nearest = max(near, default=0)
        names = [name for name, count in zip(names, near, strict=True) if count == nearest]
        if 0 < len(names) <= _MOST_PARTNERS and names not in seen:
            seen.append(names)
            yield piece, names


def _level(names: list[str], name: str, level: int) -> list[str]:
    """What stands at one level of the paths that are as deep as `name`."""
    return [other.split("/")[level] for other in names if other.count("/") == name.count("/")]


def _groups(sample: str, case: str, partner: str, targets: list[str]) -> dict[str, str]:
    """A part's name for each folder, such as a scene's, that a case's files all lie under."""
    folders = [
        folder
        for level, folder in enumerate(sample.split("/")[:-1])
        if folder in partner.split("/")[:-1]
        and folder != case
        and len(set(_level(targets, sample, level))) > 1
    ]
    return {folder: f"{{group{at + 1 if at else ''}}}" for at, folder in enumerate(folders)}


def _patterns(name: str, case: str, groups: dict[str, str], names: list[str]) -> list[str]:
    """With its other folders as they are, then with any like them, such as subset0 and subset1."""

    def named(part: str) -> str:
        return _marked(part).replace(_marked(case), "{case}", 1).replace("\0", "")

    *folders, base = name.split("/")
    base = named(stem_of(base)) + base[len(stem_of(base)) :]
    levels = []
    for level, folder in enumerate(folders):
        if folder == case or ("{case}" not in base and named(folder) != folder):
            levels.append([named(folder)] * 3)
        elif folder in groups or len(set(_level(names, name, level))) == 1:
            levels.append([groups.get(folder, folder)] * 3)
        else:
            levels.append([folder, re.sub(r"\d.*", "*", folder), "*"])
    return ["/".join(parts) for parts in zip(*levels, [base] * 3, strict=True)]
