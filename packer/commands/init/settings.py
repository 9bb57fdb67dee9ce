"""Chooses a guess's pixel settings, from a look at some of its files."""

import re
from pathlib import Path

from packer import formats, text
from packer.commands.init import masks, volumes
from packer.commands.init.examining import LOOKED_AT, VOLUMES_LOOKED_AT, Examined, Examiner, spread
from packer.commands.init.guess import Guess
from packer.files.locators import Locator, locate
from packer.formats.interface import Header
from packer.sources.paths.pattern import Pattern, is_pattern
from packer.sources.paths.splits import words
from reader.errors import PackError

_MASKS_LOOKED_AT = 5000  # a colour that only one of them has must be listed too
_WITH_INSTANCES = ("coco", "yolo", "voc", "labelme")


def add_settings(guess: Guess, root: Path, names: list[str], examiner: Examiner) -> None:
    files = {n: [locate(root, name) for name in paths] for n, paths in guess.pictures.items()}
    problems: list[str] = []
    if not files:
        # Where a table's label is in doubt, the trial is to say so.
        source = ({"label": None} if guess.source["type"] == "table" else {}) | guess.source
        files, problems = examiner.first_samples(source)
        if guess.validation:
            problems += examiner.first_samples(source | guess.validation)[1]
    whole = guess.source["type"] == "volumes"
    chosen = [spread(paths, VOLUMES_LOOKED_AT if whole else LOOKED_AT) for paths in files.values()]
    looks = examiner.examine(chosen)
    if not whole:
        looks = [list(map(_as_slices, *both)) for both in zip(chosen, looks, strict=True)]
    problems += [seen.problem for look in looks for seen in look if seen.problem]
    examined = dict(zip(files, looks, strict=True))
    fields = {name: look for name, look in examined.items() if name not in guess.fields}
    looks = list(fields.values())
    for name in [name for name in list(fields)[1:] if _may_be_masks(name, fields[name], guess)]:
        found = masks.keys_of(fields[name], root, names)
        if found and "colors" in found.keys:
            every = files[name] + _validation_masks(guess, name)
            found = masks.keys_of(
                examiner.examine([spread(every, _MASKS_LOOKED_AT)])[0], root, names
            )
        if found:
            guess.consulted += [found.legend] if found.legend else []
            guess.set_field(name, found.keys, found.comment)
            del fields[name]
        else:
            guess.notes.append(f"{name} has too many colours for a mask, and is kept as an image")
    for name, keys in guess.fields.items():
        guess.set_field(name, masks.white_keys(examined[name], keys))
    for name in fields.keys() & guess.pictures.keys() if not whole else ():
        _check_no_labels(root, spread(guess.pictures[name]), fields[name])
    headers = [seen.header for look in fields.values() for seen in look if seen.header]
    headers = [header for header in headers if not header.localizer] or headers
    if not headers:
        raise PackError(f"no picture under {root} can be read: {text.some(problems, 3, '; ')}")
    if not any(header.channels for header in headers):
        named = list(headers[0].named or ())
        layers = [[f"{name[:-1]}{c}" for c in "RGB"] for name in named if name.endswith(".R")]
        channels = next((layer for layer in layers if set(layer) <= set(named)), named[:1])
        guess.keys["channels"] = channels, f"of {text.some(named, 20)}"
    elif not all(header.channels for header in headers):
        problems.append("some EXR files have no R, G, B or Y")
    if problems:
        guess.keys["on_error"] = "skip", text.some(problems, 1, " ")
    if any(seen.nonfinite for look in looks for seen in look):
        guess.keys["nonfinite"] = 0, "some files hold NaN or Inf"
    if "on_error" in guess.keys:
        guess.notes.append(f"on_error: skip is set, since {guess.keys['on_error'][1]}")
    kinds = ", ".join(sorted({header.format.split()[-1].upper() for header in headers}))
    guess.what += f" ({kinds})"
    if whole:
        volumes.add_settings(guess, fields["image"])
    else:
        _for_kind(guess, headers, kinds)
    if whole or guess.scans:
        _note_groups(guess)


def _note_groups(guess: Guess) -> None:
    """`split` cannot know that the cases in one folder are of one patient."""
    patterns = str(guess.source.get("members", ""))
    if parts := list(dict.fromkeys(re.findall(r"\{(group\d*|patient)\}", patterns))):
        folders = " and ".join(f"{{{part}}}" for part in parts)
        guess.notes.append(
            f"cases in folders, {folders}. If {{{parts[-1]}}} is the patient, keep each on one "
            f'side of a split: reader.split(dataset, [0.8, 0.2], by="{parts[-1]}")'
        )


def _as_slices(file: Locator, seen: Examined) -> Examined:
    if seen.header and formats.needs_volumes(seen.header):
        name = Path(file.location).name
        return Examined(
            problem=f"{name}: it has a fourth axis, which needs the source type: volumes"
        )
    return seen


def _check_no_labels(root: Path, names: list[str], seen: list[Examined]) -> None:
    """Among images, label volumes would be trained on as images."""
    labels = [name for name, one in zip(names, seen, strict=True) if one.labels]
    if 0 < len(labels) < sum(bool(one.header) for one in seen):
        raise volumes.unpaired(root, labels)


def _may_be_masks(name: str, seen: list[Examined], guess: Guess) -> bool:
    """A further column of pictures has a name of its maker's choice."""
    few = all(0 < len(one.colours) <= 64 for one in seen)
    return bool(words(name) & {"mask", "seg", "label", "annotation"}) or (
        few and not guess.pictures
    )


def _validation_masks(guess: Guess, name: str) -> list[Locator]:
    if not guess.validation or "members" not in guess.validation:
        return []
    base, written = guess.validation["root"], guess.validation["members"][name]
    pattern = Pattern(written if is_pattern(written) else f"{written}/**", ())
    return [locate(base, match.name) for match in pattern.matches(base)]


def _for_kind(guess: Guess, headers: list[Header], kinds: str) -> None:
    keys, source = guess.keys, guess.source
    floats = {"float" in header.dtype for header in headers}
    if "mask" in guess.pictures and all(header.frames > 1 for header in headers):
        guess.notes.append("a sample is a slice; type: volumes gives whole volumes")
    if all(header.measured and header.format != "exr" for header in headers):
        guess.scans = True
        first, *others = [name for name in guess.pictures if name != "mask"] or ["image"]
        scaling = {"minmax": {"from": first}} if others else "minmax"  # one range for a pair
        keys["normalize"] = scaling, "each slice to 0..1; or {window: [-160, 240]}, in HU"
        if source["type"] == "folder":
            guess.what, source["labels"] = f"scans, a sample for each slice ({kinds})", "none"
    elif len(floats) > 1:
        keys["dtype"] = "float32", "there are integer files and float files"
    elif all(header.dtype in ("uint8", "uint16") and not header.measured for header in headers):
        photos = source["type"] != "pairs" or "mask" in source["members"]
        colour = photos and any(header.channels == 3 for header in headers)
        colour = colour and all(header.channels in (1, 3) for header in headers)
        keys["normalize"] = "imagenet" if colour else "unit", "or dataset, to measure mean and std"
    if len({header.size for header in headers}) == 1:
        return
    if source["type"] in _WITH_INSTANCES or source.keys() & {"boxes", "rle"}:
        keys["resize"] = {"size": [640, 640], "fit": "pad"}, "height, width; or leave it out"
    elif (guess.what.startswith("class") or source.get("label")) and "normalize" in keys:
        keys["resize"] = {"size": [224, 224], "fit": "crop"}, "height, width; or {short_side: 256}"
    else:
        guess.notes.append("the pictures differ in size: add resize, or crop with augment")
