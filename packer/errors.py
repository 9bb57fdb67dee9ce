"""Kinds of `PackError` that the build treats differently."""

import os
from collections.abc import Sequence

from reader.errors import PackError


class RecipeError(PackError):
    """The recipe or the call is wrong. `key` is the path to the recipe key at fault."""

    def __init__(self, message: str, key: Sequence[str | int] = ()) -> None:
        super().__init__(message)
        self.key = tuple(key)


class Unreadable(PackError):
    """One file cannot be used, which `on_error: skip` forgives. The caller adds its name."""


class NotAPicture(Unreadable):
    """The file's content is something else. `known` marks what scanners put beside their slices."""

    def __init__(self, message: str, known: bool = False) -> None:
        super().__init__(message)
        self.known = known


class DamagedArchive(PackError):
    """Its members cannot be listed. Only a source that has many shards can go on without one."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.reason = path, f"{problem}; get the archive again"

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


class Occupied(PackError):
    """The output holds something that the same recipe or call did not make."""

    def __init__(self, path: str | os.PathLike[str], problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return (
            f"{self.path} {self.problem}. It is left as it is; choose another output, or replace "
            "it with --overwrite or overwrite=True"
        )


class Refused(PackError):
    """A build had a stop, or a strict one a warning. `details` is what is known of it so far."""

    def __init__(self, message: str, details: dict[str, object]) -> None:
        super().__init__(message)
        self.details = details
