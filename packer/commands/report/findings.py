"""The samples of each finding. A manifest names the first 100; the pack can often tell the rest."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from packer import text
from packer.commands.look.samples import without_padding
from packer.commands.report.census import Census
from packer.commands.report.words import safe
from packer.output.moments import Moments
from packer.pipeline.identities import image_fields
from packer.pipeline.lint import RARE, conflicting, first_copies, repeated
from packer.text import counted
from reader.format.manifest import Finding
from reader.store.row import whole_column
from reader.store.store import Store

_EXAMPLES, _NUMBERS = 100, 500
_MOST_PICTURES, _MOST_PIXELS = 2000, 200_000_000  # that are read in search of blank ones


class Traced(NamedTuple):
    finding: Finding
    samples: np.ndarray  # sorted
    complete: bool  # whether there are no others


def traced(store: Store, census: Census, finding: Finding) -> Traced:
    listed = np.array([i for i in finding.samples if 0 <= i < len(store)], np.int64)
    complete = len(finding.examples) >= finding.count
    if finding.code == "class_rare":
        rare = [label for label, count in store.manifest.class_counts.items() if 0 < count < RARE]
        return Traced(finding, census.holding(rare), census.complete)
    if finding.code == "blank" and not (complete and len(listed)):
        found, complete = _blank(store, finding)
        listed = np.union1d(listed, found)
    if finding.code in ("duplicate", "label_conflict", "pair_identical") and not complete:
        found = _repeated(store, finding.code)
        listed, complete = np.union1d(listed, found), len(found) == finding.count
    return Traced(finding, listed, complete)


def _flat(store: Store) -> np.ndarray:
    """(image fields, samples): the pictures that have one value."""
    ranges = [store.picture_column(name, "range") for name in image_fields(store)]
    return np.array([ends[:, 0] == ends[:, 1] for ends in ranges])


def _blank(store: Store, finding: Finding) -> tuple[np.ndarray, bool]:
    """The index tells the gray ones. Those in a colour, or padded, must be looked at."""
    names, flat = image_fields(store), _flat(store)
    numbers = np.arange(flat.size).reshape(flat.shape)
    if store.manifest.pool:  # where the finding counts a shared picture once
        numbers = np.array([whole_column(store.samples, name) for name in names])
    found, pixels = set(numbers[flat].tolist()), 0
    later = range(max(finding.samples, default=0), len(store))[: _MOST_PICTURES // len(names)]
    for index in [*finding.samples, *later]:
        if len(found) >= finding.count or pixels > _MOST_PIXELS:
            break
        for name, number in zip(names, numbers[:, index].tolist(), strict=True):
            if number not in found and not store.fields[name].is_volume:
                picture = without_padding(store, name, index)
                pixels += picture[..., 0].size
                if Moments.of(picture[::8, ::8].copy()).flat and Moments.of(picture).flat:
                    found.add(number)
    return np.flatnonzero(np.isin(numbers, list(found)).any(axis=0)), len(found) >= finding.count


def _repeated(store: Store, code: str) -> np.ndarray:
    """A sample for each time that the finding counts it."""
    if code == "pair_identical":
        filled = ~store.blank()
        hashes = [store.picture_column(name, "source") for name in image_fields(store)]
        same = [(one == other) & filled for k, one in enumerate(hashes) for other in hashes[:k]]
        return np.nonzero(same)[1]
    found = conflicting if code == "label_conflict" else repeated
    return np.flatnonzero(found(store, first_copies(store)))


def extent(one: Traced) -> str:
    """How many samples of the pack have the finding."""
    return "at least " * (not one.complete) + counted(len(one.samples), "sample")


def caveat(one: Traced) -> str:
    if one.complete:
        return ""
    if one.finding.code == "class_rare":
        return "Only some of the masks were searched."
    return f"The build counted {one.finding.count:,}, and the pack does not name them all."


def described(one: Traced, shown: Collection[int]) -> Iterator[str]:
    finding, code = one.finding, safe(one.finding.code)
    yield f'<details class="{finding.level}"{" open" * (finding.level == "warning")}>'
    yield f"<summary><code>{code}</code> {safe(finding.message)}: "
    yield f"<b>{finding.count:,}</b> ({safe(finding.action)})</summary>"
    examples = finding.examples[:_EXAMPLES]
    yield f"<ul>{''.join(f'<li>{safe(example, 600)}</li>' for example in examples)}</ul>"
    if len(examples) < finding.count:
        yield f"<p>These are the first {len(examples):,} of {finding.count:,}.</p>"
    inside = np.isin(one.samples, list(shown))
    if len(one.samples):
        yield f"<p>It concerns {extent(one)}. {caveat(one)}</p>"
    if inside.any():
        yield f'<p class="numbers"><a href="#finding={code}">{inside.sum():,} in the gallery</a>: '
        for index in one.samples[inside].tolist():
            yield f'<a href="#finding={code}&amp;sample={index}">{index}</a> '
        yield "</p>"
    if rest := one.samples[~inside].tolist():
        yield f'<p class="numbers">{len(rest):,} left out of the gallery: '
        yield f"{text.some(rest, _NUMBERS, ' ')}</p>"
    yield "</details>"
