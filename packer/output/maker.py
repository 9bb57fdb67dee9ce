"""What made a pack. It names paths, so it lies outside the manifest and the pack id."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct


class Places(Struct, frozen=True):
    """Paths, as they are on this machine and as seen from the pack."""

    absolute: tuple[bytes, ...] = ()
    relative: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, paths: Iterable[str | os.PathLike[str]], pack: Path) -> "Places":
        absolute = relative = tuple(os.fsencode(os.path.realpath(path)) for path in paths)
        with suppress(ValueError):  # Windows has no path from one drive to another
            start = os.fsencode(os.path.realpath(pack))
            relative = tuple(os.path.relpath(path, start) for path in absolute)
        return cls(absolute, relative)

    def __bool__(self) -> bool:
        return bool(self.absolute)

    def __str__(self) -> str:
        return ", ".join(map(os.fsdecode, self.absolute))

    def same_as(self, other: "Places") -> bool:
        """Also after a folder that holds both them and the pack was moved."""
        return bool(self) and (self.absolute == other.absolute or self.relative == other.relative)

    def stand_beside(self, other: "Places") -> bool:
        """Whether these are still there under other names, so that `other` is no move or clone."""
        names = [[os.path.basename(path) for path in one.absolute] for one in (self, other)]
        return bool(self) and names[0] != names[1] and all(map(os.path.exists, self.absolute))


class PackMaker(Struct, frozen=True):
    command: Literal["build", "write", "add_columns", "copy"]
    recipe: Places = Places()  # none for a dict
    source: Places = Places()  # the paths in a recipe's source, or the pack that was read
    choice: str = ""  # a hash of what else chooses the samples, or the columns
