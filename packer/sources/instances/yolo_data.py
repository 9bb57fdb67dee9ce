"""YOLO's data file: the classes, the keypoints, and where each split's pictures lie."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from packer import text
from packer.errors import RecipeError
from packer.files import tree
from packer.recipe.instance_keys import KeypointShape
from packer.recipe.key_types import Label
from packer.sources.instances.label_files import text_of
from packer.sources.paths.splits import split_of
from reader.errors import PackError

DARKNET = ".data"
_AS_WRITTEN = ("path", "names", "kpt_names", "masks_dir")  # YAML would take 010 or 2E1 for numbers
_VALIDATION = ("val", "valid", "validation")


class DataFile(Struct):
    """Keys that are not listed, such as `download`, are never looked at."""

    path: str | None = None
    names: list[str] | dict[Label, str] | str | None = None  # text is the path of a file
    nc: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    kpt_shape: KeypointShape | None = None
    flip_idx: tuple[int, ...] | None = None
    kpt_names: dict[Any, tuple[str, ...]] | tuple[str, ...] | None = None
    masks_dir: str | None = None  # the labels are class masks, in this folder in place of images
    label_mapping: object = None  # from those masks' values to classes
    splits: dict[str, list[str]] = {}  # each one's paths, as written
    from_darknet: bool = False  # its paths start where Darknet ran, which may be the folder above

    def keypoint_names(self, count: int) -> tuple[str, ...]:
        """Known only if all classes agree on them."""
        given = self.kpt_names or ()
        lists = set(given.values()) if isinstance(given, dict) else {given}
        names = lists.pop() if len(lists) == 1 else ()
        return names if len(names) == count else ()


def load(file: Path) -> DataFile:
    source = text_of(file)
    if file.suffix.lower() == DARKNET or re.match(r"\s*(classes|train|names)\s*=", source):
        return _darknet(file, source)
    try:
        values = YAML(typ="safe", pure=True).load(source)
        texts = YAML(typ="base", pure=True).load(source)
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line, problem = f":{mark.line + 1}" if mark else "", getattr(error, "problem", error)
        raise PackError(f"{file}{line}: not valid YAML ({problem}); correct it") from None
    if not isinstance(values, dict):
        raise PackError(f"{file} is not a YOLO data file, which has keys such as train and names")
    splits = {}
    for key, value in values.items():
        paths = value if isinstance(value, list) else [value]
        is_split = key == "minival" or split_of(str(key))
        if is_split and paths and all(path and isinstance(path, str) for path in paths):
            splits[key] = paths
    known = {key: values[key] for key in DataFile.__struct_fields__ if key in values}
    for key in (key for key in _AS_WRITTEN if known.get(key) is not None and key in texts):
        keyed = isinstance(known[key], dict)
        known[key] = (
            dict(zip(known[key], texts[key].values(), strict=False)) if keyed else texts[key]
        )
    try:
        return msgspec.convert(
            known | {"splits": splits, "from_darknet": False}, DataFile, strict=False
        )
    except msgspec.ValidationError as error:
        raise PackError(f"{file}: {error}; correct that key") from None


def _darknet(file: Path, source: str) -> DataFile:
    """Lines of key = value, as in obj.data."""
    lines = (re.sub(r"(^|\s)[#;].*", "", line).partition("=") for line in source.splitlines())
    values = {
        key.strip(): value.strip() for key, equals, value in lines if equals and value.strip()
    }
    splits = {key: [value] for key, value in values.items() if split_of(key)}
    if not (splits or "names" in values):
        raise PackError(f"{file} is not a Darknet data file, which has lines such as train = a.txt")
    count = values.get("classes")
    if count and not re.fullmatch("[0-9]{1,6}", count):
        raise PackError(f"{file}: classes is {count[:40]!r}; write the number of classes")
    nc = int(count) if count else None
    return DataFile(names=values.get("names"), nc=nc, splits=splits, from_darknet=True)


def splits_of(file: Path) -> list[str]:
    """The splits whose pictures are there. There are none if it is no YOLO data file."""
    try:
        data = load(file)
    except PackError:
        return []
    splits = data.splits if data.names or data.nc else {}
    if data.from_darknet:  # it needs a valid list, and many name the training list again
        splits = {
            k: paths for k, paths in splits.items() if k == "train" or paths != splits.get("train")
        }
    return [split for split, paths in splits.items() if all(found(file, data, p) for p in paths)]


def paths_of(file: Path, data: DataFile, split: str) -> list[Path]:
    """A split's folders and lists."""
    spellings = [split, *(_VALIDATION if split in _VALIDATION else ())]
    key = next((key for key in spellings if key in data.splits), None)
    if key is None:
        has = text.some(list(data.splits)) or "none, so give images and names in place of data"
        raise RecipeError(f"{file.name} has no split {split}; it has {has}", ("source", "split"))
    paths = []
    for written in data.splits[key]:
        if (path := found(file, data, written)) is None:
            raise PackError(
                f"{file}: {key}: there is no {written} near this file, and nothing is downloaded; "
                f"correct {key if data.from_darknet else 'path'} there, or give "
                "images and names in place of data"
            )
        paths.append(path)
    return paths


def found(file: Path, data: DataFile, written: str) -> Path | None:
    paths = (Path(os.path.normpath(path)) for path in _places(file.parent, data, written))
    return next((path for path in paths if tree.is_folder(path) or tree.is_file(path)), None)


def _places(here: Path, data: DataFile, written: str) -> Iterator[Path]:
    """Where a path may lead, the likeliest first. Data files are mostly written elsewhere."""
    root, parts = _parts(data.path or ""), _parts(written)
    roots = [here / os.path.expanduser("/".join(root)), here]
    roots += [here.joinpath(*root[start:]) for start in range(1, len(root))]
    roots += [base / "datasets" / root[-1] for base in (here, here.parent)]
    roots += [here.parent] if here.parent.name == root[-1] else []
    for base in roots:
        if parts[0] == "..":  # Roboflow writes ../train/images for train/images
            yield base.joinpath(*parts[1:])
        yield base / "/".join(parts)
    others = [_parts(p) for paths in data.splits.values() for p in paths if _parts(p) != parts]
    for end in (parts[start:] for start in range(1, len(parts))):
        # The end of a path must still tell its split from the others.
        names_split = any(map(split_of, end)) or not any(map(split_of, parts[-2:]))
        if names_split and not any(other[-len(end) :] == end for other in others):
            yield from (base.joinpath(*end) for base in roots[:2])
    if data.from_darknet:
        yield here.parent / "/".join(parts)
        if not any(other[-1] == parts[-1] for other in others):
            yield here / parts[-1]


def _parts(written: str) -> list[str]:
    return written.strip().replace("\\", "/").rstrip("/").split("/")
