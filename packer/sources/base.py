"""What a source gives the build, and what the build lends it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import xxhash
from msgspec import Struct

from packer import text
from packer.errors import RecipeError
from packer.findings import Findings, Note
from packer.formats.base import Header
from packer.recipe.field_keys import FieldKeys
from packer.recipe.keys import FieldSettings, Recipe
from packer.recipe.recipe_file import RecipeFile
from packer.sources.probing import Failure
from reader.errors import PackError
from reader.format.manifest import Field, Manifest

TEXT = Field("text", "str")
INTEGER = Field("array", "int64")


class Picture(Struct, frozen=True, gc=False):
    """One picture of a file, or an array in memory."""

    path: str
    name: str  # the path as the pack records it: relative, with /
    header: Header
    orientation: int = 1  # the EXIF orientation to apply
    frame: int = 0
    array: np.ndarray | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.header.size[::-1] if self.orientation > 4 else self.header.size

    def read(self) -> bytes:
        try:
            with open(self.path, "rb") as file:
                data = file.read()
        except OSError as error:
            raise PackError(f"it can no longer be read ({error.strerror}); build again") from None
        if xxhash.xxh3_128_hexdigest(data) != self.header.hash:
            raise PackError("it changed during the build; build again")
        return data


class Annotator(Protocol):
    """Turns a record into a sample's values, in the source's pixels. It runs in a worker."""

    def __call__(self, record: Any, note: Note) -> dict[str, Any]: ...

    def identity(self) -> Any:
        """The settings that affect its results."""


@dataclass
class Source:
    """Samples in order: for each, a record and a picture for every pixel field.

    With `references`, there is one pool of pictures under "image", and each pixel field lists
    which of them its samples show.
    """

    pictures: dict[str, list[Picture]]
    fields: dict[str, Field]  # those that are not pixels
    records: Sequence[Any]
    annotator: Annotator | None = None
    classes: dict[int, str] = field(default_factory=dict)
    references: dict[str, list[int]] = field(default_factory=dict)
    annotation_bytes: int = 0  # a guess, for the size estimate


@dataclass
class Context:
    recipe: Recipe
    origin: RecipeFile
    like: Manifest | None
    probe: Callable[[Sequence[str]], list[Header | Failure]]
    findings: Findings = field(default_factory=Findings)  # rows are the source's samples
    rejected: dict[str, None] = field(default_factory=dict)

    def headers(self, paths: Sequence[str], field: str) -> list[Header | Failure]:
        """Each file's header, or why it cannot serve the pixel field `field`."""
        own = self.recipe.fields.get(field, FieldSettings())
        like = self.like.stored_fields.get(field) if self.like else None
        wanted = FieldKeys(field, self.recipe, own).channels(like)
        names = wanted if isinstance(wanted, tuple) else ()
        return [_with_channels(header, names) for header in self.probe(paths)]

    def reject(self, name: str, reason: str) -> None:
        """A file cannot be read or matched. The source goes on, so that all can be listed."""
        self.rejected[f"{name}: {reason}"] = None

    def settle(self, usable: bool) -> None:
        problems = list(self.rejected)
        if problems and (self.recipe.on_error == "stop" or not usable):
            files = "1 file" if len(problems) == 1 else f"{len(problems):,} files"
            listed = text.some(problems, 20, "\n  ")
            advice = (
                "Mend that, or set on_error: skip"
                if usable
                else "No sample is left: check the source"
            )
            raise PackError(f"{files} cannot be used:\n  {listed}\n{advice}.")
        for problem in problems:
            self.findings.add("file_skipped", problem)

    def labels_like(self, own: dict[Any, tuple[int, str]], used: set[Any]) -> dict[Any, int]:
        """For each class, given as (label, name), its label in the `like` pack."""
        theirs = self.like.classes if self.like else {}
        by_name = {name: label for label, name in reversed(theirs.items())}
        labels = {
            key: label if theirs.get(label) == name else by_name[name]
            for key, (label, name) in own.items()
            if name in by_name
        }
        if unknown := [own[key][1] for key in own if key in used and key not in labels]:
            raise RecipeError(
                f"that pack has no class {text.some(unknown)}; leave those samples out", ["like"]
            )
        return labels


def _with_channels(header: Header | Failure, names: Sequence[str]) -> Header | Failure:
    if isinstance(header, Failure):
        return header
    missing = [name for name in names if name not in (header.named or ())]
    if not missing and (names or header.channels):
        return header
    lacks = f"channel {text.some(missing)}" if names else "plain R, G, B or Y channel"
    choice = f"; set channels to a list of some of these: {text.some([*(header.named or ())], 60)}"
    return Failure(
        f"it has no {lacks}{choice if header.named else '; only EXR has named channels'}"
    )
