"""Recognises COCO layouts: the official one, and those of CVAT, Roboflow and Label Studio."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from pathlib import Path

from packer import text
from packer.commands.init.guess import Guess
from packer.files.locators import locate
from packer.files.tree import is_file
from packer.recipe.key_types import PlainKeys
from packer.sources.instances import coco_json
from packer.sources.paths.listing import composed
from packer.sources.paths.splits import TRAIN, VALIDATION, words
from reader.errors import PackError

# Which of several annotation files to take: instances first, then one with a plain name.
_RANKS = {
    "instances": 0,
    "panoptic": 2,
    "keypoints": 3,
    "stuff": 4,
    "captions": 5,
    "labels": 6,
    "info": 7,
}
_KEYS = [rb'"\0?i\0?m\0?a\0?g\0?e\0?s\0?"', rb'"\0?(f\0?i\0?l\0?e\0?_|coco_url)']  # also in UTF-16


def guess(folder: Path, names: list[str]) -> Guess | None:
    jsons = [name for name in names if name.lower().endswith(".json")]
    files = [name for name in jsons[:1000] if _mentions_images(folder / name)]
    files.sort(
        key=lambda name: (_rank(name), not words(name) & TRAIN, not words(name) & VALIDATION)
    )
    if not files:
        return None
    places = defaultdict(list)
    for name in names:
        places[_base(name)].append(name)
    for chosen in files:
        if found := _located(folder, chosen, places):
            break
    else:
        raise PackError(f"{files[0]} is a COCO file, but none of its images is under {folder}")
    source, pictures, missing = found
    result = Guess(f"COCO annotations in {chosen}", source, {"image": pictures})
    if missing:
        result.keys["on_error"] = "skip", f"{missing:,} of its images were not found"
    twins = [
        f for f in files if words(f) & VALIDATION and words(f) - VALIDATION == words(chosen) - TRAIN
    ]
    if twins and twins[0] != chosen and (twin := _located(folder, twins[0], places)):
        result.validation = twin[0]
    others = [name for name in files if name not in (chosen, *twins[:1])]
    result.notes += [f"other COCO files: {text.some(others, 6)}"] if others else []
    return result


def _mentions_images(path: Path) -> bool:
    if not is_file(path):
        return False
    data = locate(path).view()
    return all(re.search(key, data) for key in _KEYS)


def _rank(name: str) -> int:
    return min(
        (_RANKS[word] for word in words(posixpath.basename(name)) & _RANKS.keys()), default=1
    )


def _base(name: str) -> str:
    return composed(name).replace("\\", "/").rpartition("/")[2].casefold()


def _located(
    folder: Path, name: str, places: dict[str, list[str]]
) -> tuple[PlainKeys, list[str], int] | None:
    """The source for one annotation file, its images, and how many of them are missing."""
    pictures, folders = [], Counter[str]()
    images = coco_json.load(locate(folder, name)).images or []
    for image in images:
        written = (image.file_name or image.coco_url or "").replace("\\", "/")
        candidates = places.get(_base(written), [])
        if not candidates:
            continue
        best = max(candidates, key=lambda c: (c.endswith(written), *_closeness(c, name)))
        exact = f"/{best}".endswith(f"/{written}")
        folders[best.removesuffix(written) if exact else posixpath.dirname(best)] += 1
        pictures.append(best)
    roots = [folder / root for root in sorted(folders)]
    roots = roots if len(roots) <= 8 else [Path(os.path.commonpath(roots))]
    source = {
        "type": "coco",
        "annotations": folder / name,
        "images": roots[0] if len(roots) == 1 else roots,
    }
    return (source, pictures, len(images) - len(pictures)) if pictures else None


def _closeness(picture: str, annotations: str) -> tuple[bool, int]:
    splits = TRAIN | VALIDATION | {"test"}
    same_split = words(posixpath.dirname(picture)) & splits == words(annotations) & splits
    return same_split, len(os.path.commonprefix([picture.split("/"), annotations.split("/")]))
