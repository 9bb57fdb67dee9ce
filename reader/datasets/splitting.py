"""`split`. A sample's side follows from what it is, so that it stays as the data changes."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np
import xxhash

from reader.arguments import MapDataset, check_dataset, checked_seed
from reader.datasets.routes import origins, parts_of
from reader.datasets.subsets import Split, column_of, splits_behind
from reader.datasets.triplets import TripletDataset
from reader.errors import PackError
from reader.kernels.draws import key_of, keys_at
from reader.store.pack import store_of
from reader.store.store import Store

Array = np.ndarray


def split(
    dataset: MapDataset, fractions: Sequence[float], by: str | Literal[False] | None = None,
    seed: int = 0, *, stratify: bool = False,
) -> list[Split]:  # fmt: skip
    """Divide a `dataset` at random into a list of parts, none of which is empty.

    A sample's side follows from `seed` and its source pixels, so it stays there when the data
    grows, and copies of a picture stay together. So do the slices or frames of one series; too
    few videos are cut into stretches of time. With `by`, the samples that share a value of that
    field stay together; `by=False` deals single samples.

    `fractions` sum to 1, and are met as nearly as chance allows. Counts that sum to the dataset's
    length are met exactly, and with `stratify` each class's share is; a few samples may then change
    sides as the data grows. A part is a torch `Subset` that also has `augmented`, `select`,
    `column` and `classes`.
    """
    check_dataset("split", dataset)
    try:
        total = sum(fractions)
    except TypeError:
        raise TypeError(f"fractions is a list such as [0.8, 0.2], not {fractions!r}") from None
    if not len(dataset):
        raise PackError("the dataset is empty, so there is nothing to split")
    if min(fractions, default=-1) < 0 or not (math.isclose(total, 1) or total == len(dataset)):
        raise ValueError(
            f"fractions must sum to 1 or to {len(dataset)}, the number of samples; got "
            f"{list(fractions)}"
        )
    shares = tuple(float(fraction / total) for fraction in fractions)
    rule = _Rule(shares, not math.isclose(total, 1), by, checked_seed("seed", seed), stratify)
    sides, splits = rule.sides(dataset), splits_behind(dataset) + 1
    return [
        Split(dataset, np.flatnonzero(sides == side), partial(rule.members, dataset, side), splits)
        for side in range(len(shares))
    ]


class _Rule(NamedTuple):
    shares: tuple[float, ...]
    counted: bool
    by: str | Literal[False] | None
    seed: int
    stratify: bool

    def members(self, dataset: MapDataset, side: int) -> Array:
        return np.flatnonzero(self.sides(dataset) == side)

    def sides(self, dataset: MapDataset) -> Array:
        """Samples that stay together are a group. Each group draws a place from 0 to 1."""
        wanted, splits = np.flatnonzero(self.shares), splits_behind(dataset)
        ends = np.cumsum(np.take(self.shares, wanted))
        if self.by is None and 0 < _videos_in(dataset) < len(wanted) <= len(dataset):
            places = (np.arange(len(dataset)) + 0.5) / len(dataset)  # neighbouring frames are alike
            return wanted[_none_empty(ends[:-1].searchsorted(places, "right"), places, ends)]
        for identities in _groupings(dataset, self.by):
            keys = _keys(identities, self.seed, splits)
            keys, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
            if len(keys) >= len(wanted):
                break
        else:
            raise PackError(
                f"{len(keys)} {self.by or 'sample'}(s) cannot be split {len(wanted)} ways"
            )
        places, sizes = keys / 2.0**64, np.bincount(groups)
        if self.stratify:
            sides = _stratified(_labels(dataset)[firsts], sizes, ends)
        elif self.counted:
            sides = _counted(sizes, np.rint(ends * len(groups)).astype(np.int64))
        else:
            sides = ends[:-1].searchsorted(places, "right")
        return wanted[_none_empty(sides, places, ends)][groups]


def _videos_in(dataset: MapDataset) -> int:
    """0 unless its samples are frames of videos, which have a `time` as slices do not."""
    found, names = origins(dataset), set[tuple[str, object]]()
    if any(part._overlapping for part in parts_of(dataset)):
        return 0
    for pack, rows, _ in found:
        if not {"series", "slice", "time"} <= pack.fields.keys():
            return 0
        names.update((pack.pack_id, name) for name in set(np.take(pack.column("series"), rows)))
    return len(names)


def _keys(identities: Array, seed: int, splits: int) -> Array:
    """Each split of a split draws anew, or a part's samples would all fall on one side again.

    A part that was saved as a pack is known by a gap among its keys, wider than chance leaves.
    """
    for level in count(splits):
        keys = keys_at(key_of("split", seed, level), identities.view(np.int64))
        gaps = np.diff(np.unique(keys) / 2.0**64, prepend=0, append=1)
        if len(gaps) * (1 - gaps.max()) ** (len(gaps) - 1) > 1e-5:
            break
    return keys


def _groupings(dataset: MapDataset, by: str | Literal[False] | None) -> Iterator[Array]:
    """A uint64 for each sample, equal within a group. Later ones serve if groups are too few."""
    parts = parts_of(dataset)
    if any(isinstance(part, TripletDataset) for part in parts):
        raise PackError(
            "the parts of a TripletDataset would share pictures; split the Dataset first, and make "
            "a TripletDataset of each part"
        )
    if by:
        values = column_of(dataset, by)
        if np.ndim(values[0]):
            raise PackError(f"{by!r} has several values a sample, so it cannot group them")
        yield _hashed(values)
        return
    found, positions = origins(dataset), np.arange(len(dataset), dtype=np.uint64)

    def gathered(series: str | None = None, by_name: bool = False) -> Array:
        identities = positions.copy()
        for pack, rows, places in found:
            if (store := store_of(pack)).manifest.grid:
                identities[places] = _identities(store, series, by_name)[rows]
        return identities

    if by is None:
        yield gathered(parts[0]._series)
        yield gathered(parts[0]._series, by_name=True)
    if any(part._overlapping for part in parts):
        raise PackError(
            "the parts would share frames, since clips overlap and whole series cannot be dealt; "
            "select the frames of each part first, and make a ClipDataset of each"
        )
    yield gathered()
    yield positions


def _identities(store: Store, series: str | None, by_name: bool) -> Array:
    """Of the pictures. A series goes by its name, or by the first picture that is not blank."""
    pictures, field = store.identities(), store.fields.get(series or "")
    if not (series and field) or field.shape:
        return pictures
    values = np.asarray(store.column(series))
    names, alone = _hashed(values), values.astype(str) == ""
    if not by_name:
        order = np.argsort(store.blank(), kind="stable")
        distinct, firsts = np.unique(names[order], return_index=True)
        names = pictures[order[firsts]][distinct.searchsorted(names)]
    return np.where(alone, pictures, names)


def _hashed(values: Any) -> Array:
    distinct, places = np.unique(values, return_inverse=True)
    hashes = [xxhash.xxh3_64_intdigest(str(value).encode()) for value in distinct.tolist()]
    return np.array(hashes, np.uint64)[places]


def _labels(dataset: MapDataset) -> Array:
    labels = column_of(dataset, "label")
    if not isinstance(labels, np.ndarray) or labels.ndim != 1 or labels.dtype.kind == "f":
        raise PackError("stratify needs one class for each sample, as its 'label'")
    return labels


def _counted(sizes: Array, ends: Array) -> Array:
    """Each part takes the groups from its start on that fit it. The largest takes what is left."""
    counts = np.diff(ends, prepend=0)
    *smaller, largest = np.argsort(counts, kind="stable").tolist()
    sides, after = np.full(len(sizes), largest), sizes.cumsum()
    for side in smaller:
        free = np.roll(
            np.arange(len(sizes)), -after.searchsorted(ends[side] - counts[side], "right")
        )
        free, room = free[sides[free] == largest], counts[side]
        while len(fitting := free[sizes[free] <= room]):
            taken = fitting[sizes[fitting].cumsum() <= room]
            sides[taken], room, free = side, room - sizes[taken].sum(), fitting[len(taken) :]
        rest = np.flatnonzero(sides == largest)
        if len(rest) and sizes[rest].min() < 2 * room:  # one too many comes nearer
            sides[rest[sizes[rest].argmin()]] = side
    return sides


def _stratified(labels: Array, sizes: Array, ends: Array) -> Array:
    """Each class is cut at its share. Those nearest to one more sample make up the total."""
    classes = np.unique(labels, return_inverse=True)[1]
    totals, order = np.bincount(classes, sizes), np.argsort(classes, kind="stable")
    middles = np.empty(len(sizes))
    middles[order] = sizes[order].cumsum() - sizes[order] / 2
    middles -= (totals.cumsum() - totals)[classes]
    sides = np.zeros(len(sizes), np.int64)
    for end in ends[:-1]:
        cuts = np.floor(totals * end + 1e-9)
        short = int(np.rint(totals.sum() * end) - cuts.sum())
        cuts[np.argsort(cuts - totals * end, kind="stable")[:short]] += 1
        sides += middles > cuts[classes]
    return sides


def _none_empty(sides: Array, places: Array, ends: Array) -> Array:
    """An empty part gets the group that came nearest to it, from a part that can spare one."""
    middles = ends - np.diff(ends, prepend=0) / 2
    for side in range(len(ends)):
        if not (counts := np.bincount(sides, minlength=len(ends)))[side]:
            sides[np.where(counts[sides] > 1, np.abs(places - middles[side]), 2).argmin()] = side
    return sides
