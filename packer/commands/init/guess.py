"""What a guess consists of."""

from dataclasses import dataclass, field
from typing import Any

from packer.files.locators import Locator
from packer.recipe.key_types import PlainKeys
from reader.format.manifest import Finding


@dataclass
class Guess:
    what: str
    source: PlainKeys  # its paths are `Path`s
    # By field, under the folder that was searched. If there are none, the source is asked.
    pictures: dict[str, list[str]] = field(default_factory=dict)
    keys: dict[str, tuple[Any, str]] = field(default_factory=dict)  # each value, and its comment
    notes: list[str] = field(default_factory=list)
    validation: PlainKeys | None = None  # what differs in a second recipe's source
    held_out: str = "val"  # the split that it is of: val or test
    ct: bool | None = None  # if the layout says
    scans: bool = False
    consulted: list[str] = field(default_factory=list)  # files that the keys were taken from
    tried: list[Locator] = field(default_factory=list)  # files that a trial must not pass over
    doubtful: bool = False  # class folders would say more
    stops: list[Finding] = field(default_factory=list)  # that the files do not decide
    problem: str = ""  # another error that its build will end with
    sample_bytes: tuple[float, float, float] = (0, 0, 0)  # stored, as `compact`, and in its file

    @property
    def fields(self) -> dict[str, PlainKeys]:
        return dict(self.keys.get("fields", ({}, ""))[0])

    def set_field(self, name: str, keys: PlainKeys, why: str = "") -> None:
        fields = self.fields | {name: self.fields.get(name, {}) | keys}
        self.keys["fields"] = fields, why or self.keys.get("fields", ({}, ""))[1]

    def skip_lone(self, count: int) -> None:
        if count:
            files = "1 file has" if count == 1 else f"{count:,} files have"
            self.keys["on_error"] = "skip", f"{files} no partner"
