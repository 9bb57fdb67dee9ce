"""The samples that have the same pictures, as `duplicate` and `label_conflict` find them."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from packer import text
from packer.commands.look.captions import title_of
from packer.commands.report.census import Census
from packer.commands.report.words import safe
from packer.pipeline.lint import conflicting, first_copies, repeated
from packer.text import counted
from reader.store.store import Store

_LISTED = 20


class Copies:
    """They are worked out from the pack's index, since a manifest keeps only some examples."""

    def __init__(self, store: Store, census: Census) -> None:
        self._store, self._census = store, census
        self._first = self._later = np.zeros(0, np.int64)
        if any(f.code in ("duplicate", "label_conflict") for f in store.manifest.findings):
            first = first_copies(store)
            self._later = np.flatnonzero(repeated(store, first) | conflicting(store, first))
            self._first = first[self._later]  # of each of those

    def _first_of(self, index: int) -> int:
        at = self._later.searchsorted(index)
        return int(self._first[at]) if index in self._later[at : at + 1] else index

    def with_firsts(self, samples: Iterable[int]) -> list[int]:
        """Each once, and after its first copy. So a list that is cut short has that one still."""
        return list(dict.fromkeys(one for i in samples for one in (self._first_of(i), i)))

    def described(self, index: int, shown: Collection[int]) -> Iterator[str]:
        """Names a sample's copies, and links those that are `shown` in the gallery."""
        first = self._first_of(index)
        group = np.append(first, self._later[self._first == first])
        others = group[group != index]
        if not len(others):
            return
        listed = others[np.argsort(~np.isin(others, list(shown)), kind="stable")][:_LISTED]
        yield f'<div class="copies">The same pixels as {counted(len(others), "other sample")}:<ul>'
        for other in listed.tolist():
            name = f"{other} {safe(title_of(self._store, other))}"
            link = f'<a href="#sample={other}">{name}</a>'
            yield f"<li>{link if other in shown else name}{self._classes(other, index)}"
            yield " <small>(not in the gallery)</small>" * (other not in shown) + "</li>"
        yield f"<li>and {len(others) - _LISTED:,} more</li>" * (len(others) > _LISTED)
        yield "</ul></div>"

    def _classes(self, other: int, index: int) -> str:
        """Those of the other sample, where they differ."""
        census = self._census
        if not census.label or census.of(other) == census.of(index):
            return ""
        theirs, ours = (
            safe(text.some([census.name_of(label) for label in census.of(i)], 6) or "no class")
            for i in (other, index)
        )
        return f", which has <b>{theirs}</b> where this has <b>{ours}</b>"
