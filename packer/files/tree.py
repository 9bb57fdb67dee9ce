"""Questions about the paths that a recipe names. Sources ask here, never the operating system."""

import os

AnyPath = str | os.PathLike[str]


def is_file(path: AnyPath) -> bool:
    return os.path.isfile(path)


def is_folder(path: AnyPath) -> bool:
    return os.path.isdir(path)


def names_in(folder: AnyPath) -> list[str]:
    """The files and folders right under it."""
    return os.listdir(folder)
