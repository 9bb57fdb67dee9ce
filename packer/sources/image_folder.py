"""The source of `packer.ImageFolder`: the files, classes and order that torchvision would find.

It has no recipe and makes no findings. Labels stay out of the pack, since a script may edit them.
"""

import os
from collections.abc import Callable, Mapping, Sequence

from packer import text
from packer.sources.source import TEXT, Source, SourcePicture

EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def class_names(root: str | os.PathLike[str]) -> list[str]:
    with os.scandir(root) as entries:
        names = sorted(entry.name for entry in entries if entry.is_dir())
    if not names:
        raise FileNotFoundError(f"{root} has no class folder; put the pictures in ROOT/CLASS/")
    return names


def labelled_paths(
    root: str | os.PathLike[str], labels: Mapping[str, int], wanted: Callable[[str], bool],
    allow_empty: bool,
) -> list[tuple[str, int]]:  # fmt: skip
    """By class, then by folder, then by name, each in the order of its characters' codes."""
    if not labels:
        raise ValueError("class_to_idx is empty; find_classes must give at least one class")
    samples, empty = [], []
    for name in sorted(labels):
        tree = sorted(os.walk(os.path.join(os.path.expanduser(root), name), followlinks=True))
        paths = (os.path.join(folder, file) for folder, _, files in tree for file in sorted(files))
        found = [(path, labels[name]) for path in paths if wanted(path)]
        samples += found
        empty += [] if found else [name]
    if empty and not allow_empty:
        raise FileNotFoundError(
            f"{root} has no valid file for the classes {text.some(empty)}; remove those folders, "
            f"or pass allow_empty=True. The usual extensions are {', '.join(EXTENSIONS)}"
        )
    return samples


def source_of(pictures: Sequence[SourcePicture]) -> Source:
    records = [{"path": picture.name} for picture in pictures]
    return Source({"image": list(pictures)}, {"path": TEXT}, records)
