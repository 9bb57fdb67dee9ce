"""A folder for inflated copies, which lasts as long as the command that made it.

A dry run does not hold the pack's lock, so each folder has a lock of its own. The system frees it
if the command is killed, and that is how a later one knows what it may remove.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
import psutil

from reader.machine import available_memory

_PREFIX = "inflated-"
_SPARE_BYTES = 100_000_000  # or a tenth of a very small disk


class Scratch(NamedTuple):
    path: Path
    spare: int  # the bytes that must stay free
    in_memory: bool

    def room(self) -> int:
        return shutil.disk_usage(self.path).free - self.spare


@contextmanager
def scratch_in(parent: Path) -> Iterator[Scratch]:
    """If `parent` or the folders above it have to be made, they are removed again too."""
    path = parent / f"{_PREFIX}{uuid.uuid4().hex}"
    made = [folder for folder in path.parents if not folder.exists()]
    drop_abandoned(parent)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            path.mkdir()
            yield _measured(path)
    finally:
        _remove(path)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def drop_abandoned(parent: Path) -> None:
    for path in abandoned(parent):
        _remove(path)


def abandoned(parent: Path) -> list[Path]:
    """The folders of commands that were killed."""
    found = []
    for path in {path.with_suffix("") for path in parent.glob(f"{_PREFIX}*")}:
        with suppress(OSError), filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            found.append(path)
    return found


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.with_suffix(".lock").unlink()


def _measured(path: Path) -> Scratch:
    """A folder that is held in memory may take a quarter of what is available."""
    disk, in_memory = shutil.disk_usage(path), _is_in_memory(path)
    spare = min(_SPARE_BYTES, disk.total // 10)
    if in_memory:
        spare = max(spare, disk.free - available_memory() // 4)
    return Scratch(path, spare, in_memory)


def _is_in_memory(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    kinds = {Path(disk.mountpoint): disk.fstype for disk in psutil.disk_partitions(all=True)}
    return next((kinds[above] for above in real.parents if above in kinds), "") == "tmpfs"
