"""Findings: what a build noticed in the data, and what it did about it."""

from collections import UserDict
from collections.abc import Callable, Sequence
from string import Template
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec import UNSET, Struct, UnsetType

from packer import text
from packer.finding_codes import CODES
from reader.format.manifest import Finding

if TYPE_CHECKING:
    import numpy as np

Words = dict[str, str]
_KEPT = 100
_KEPT_SKIPS = 10_000


class Note(Protocol):
    def __call__(self, code: str, detail: str = "") -> None: ...


def ignore(code: str, detail: str = "") -> None:
    """A `Note` for where findings are of no interest."""


class _Placeholders(UserDict[str, str]):
    def __missing__(self, key: str) -> str:
        return key.upper()


def remedies(code: str, words: Words) -> list[str]:
    return [Template(remedy).substitute(_Placeholders(words)) for remedy in CODES[code].remedies]


class Example(NamedTuple):
    row: int  # -1 if it belongs to no sample
    detail: str


class Findings(Struct):
    """Counts by code, with the first examples."""

    counts: dict[str, int] = {}
    examples: dict[str, list[Example]] = {}
    # By code, what its remedies take from the first example. UNSET keeps it out of other receipts.
    words: dict[str, Words] | UnsetType = UNSET

    def add(self, code: str, detail: str = "", row: int = -1, words: Words | None = None) -> None:
        """`words` fill in the remedies of a stop, as {"field": "mask"} does `$field`."""
        if words:
            self.words = {code: words} | (self.words or {})
        self.counts[code] = self.counts.get(code, 0) + 1
        examples = self.examples.setdefault(code, [])
        if len(examples) < (_KEPT_SKIPS if code == "file_skipped" else _KEPT):
            examples.append(Example(row, text.storable(detail)[:500]))

    def add_rows(
        self,
        code: str,
        chosen: "np.ndarray",
        detail: Callable[[int], str] | None = None,
        words: Words | None = None,
    ) -> None:
        """Add each row at which an array is true."""
        rows = chosen.nonzero()[0]
        for row in rows[:_KEPT].tolist():
            self.add(code, detail(row) if detail else "", row, words)
        if len(rows):
            self.counts[code] += max(len(rows) - _KEPT, 0)

    def about(self, row: int, words: Words | None = None) -> Note:
        return lambda code, detail="": self.add(code, detail, row, words)

    def merge(self, other: "Findings", rows: Sequence[int] | Callable[[int], int]) -> None:
        """Take over findings whose row r is row `rows[r]` here."""
        moved = rows if callable(rows) else rows.__getitem__
        for code, examples in other.examples.items():
            words = (other.words or {}).get(code, {})
            for row, detail in examples:
                self.add(code, detail, moved(row) if row >= 0 else -1, words)
            self.counts[code] += other.counts[code] - len(examples)

    def merge_by_name(self, other: "Findings", name_of: Callable[[int], str]) -> None:
        """Take over findings whose rows are no samples here, with each row's name as detail."""
        named = {
            code: [Example(-1, f"{name_of(row)}: {detail}") for row, detail in examples]
            for code, examples in other.examples.items()
        }
        self.merge(Findings(other.counts, named, other.words), ())

    def listed(self, name_of: Callable[[int], str]) -> list[Finding]:
        found = []
        for code in (code for code in CODES if code in self.counts):
            level, message, action, _ = CODES[code]
            if level == "stop":
                action = "\n".join(remedies(code, (self.words or {}).get(code, {})))
            pairs = self.examples[code]
            examples = [
                ": ".join(filter(None, [name_of(row) if row >= 0 else "", d])) for row, d in pairs
            ]
            samples = sorted({row for row, _ in pairs if row >= 0})
            found.append(
                Finding(code, level, self.counts[code], message, action, examples, samples)
            )
        return found
