"""The pairs of samples that show the same picture, within a pack or between two."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from packer.commands.duplicates.likeness import look_the_same
from packer.commands.duplicates.neighbours import neighbours
from packer.commands.duplicates.pictures import SignedPictures, Use
from packer.commands.duplicates.thumbnails import hides_padding
from packer.commands.look.drawing import Tile, tile_of
from packer.commands.look.sheet import sheet_file, sheet_of
from packer.pipeline.identities import name_of
from packer.pipeline.series import series_numbers, video_numbers
from packer.runners.progress import meter
from reader.store.store import Store

_SMALL_GROUP = 20  # up to so many copies of a picture, all their pairs are listed
_NAMED, _DRAWN, _SIDE = 20, 48, 200


def duplicates(
    store: Store, other: Store | None = None, output: str | None = None, progress: bool = False,
    overwrite: bool = False,
) -> dict[str, object]:  # fmt: skip
    file = None if output is None else sheet_file(output, "duplicates", overwrite)
    stores = [store] if other is None else [store, other]
    trim = any(map(hides_padding, stores))
    each = [SignedPictures(store, trim, other is None, progress) for store in stores]
    a, b = each[0], each[-1]
    candidates, compared = _candidates(a, b)
    matches, checked = _matches(a, b, candidates, progress)
    fields: dict[tuple[int, int], list[str]] = {}
    videos = video_numbers(store) if other is None else None
    for first, second in _pairs(a, b, matches):
        if videos is not None and videos[first.sample] == videos[second.sample] >= 0:
            continue  # a still scene
        fields.setdefault((first.sample, second.sample), [first.field, second.field])
    pairs = sorted(fields)
    drawn = pairs[:_DRAWN] if output is not None else []
    if drawn:
        sheet_of(_tiles(stores, drawn), file, together=2)
    return {
        "pairs": [list(pair) for pair in pairs],
        "fields": [fields[pair] for pair in pairs],
        "names": [[name_of(a.store, i), name_of(b.store, j)] for i, j in pairs[:_NAMED]],
        "samples": [len(store) for store in stores],
        "flat": [pictures.flat for pictures in each],
        "compared": compared,
        "checked": checked,
        "output": output if drawn else None,
        "drawn": len(drawn),
    }


def _tiles(stores: Sequence[Store], pairs: Sequence[tuple[int, int]]) -> Iterator[Tile]:
    for i, j in pairs:
        yield tile_of(stores[0], i, _SIDE)
        copy = tile_of(stores[-1], j, _SIDE)
        yield replace(copy, name=f"{'(second pack) ' * (len(stores) > 1)}{copy.name}")


def _candidates(a: SignedPictures, b: SignedPictures) -> tuple[np.ndarray, int]:
    """(N, 2) numbers of pictures, each pair once."""
    rows, compared = neighbours(a.signatures, None if a is b else b.signatures)
    if a is not b:  # or the many copies in B of one picture in A would not all be named
        back, more = neighbours(b.signatures, a.signatures)
        rows, compared = np.concatenate([rows, back[:, ::-1]]), compared + more
    pairs = np.stack([a.owners[rows[:, 0]], b.owners[rows[:, 1]]], axis=1)
    if a is b:
        pairs = np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1)
    return np.unique(pairs, axis=0), compared


def _matches(
    a: SignedPictures, b: SignedPictures, candidates: np.ndarray, progress: bool
) -> tuple[list[tuple[int, int]], int]:
    """The candidates that look the same, and how many were checked.

    Two pictures that are in one large group already are not, since that would add no sample.
    """
    shift = 0 if a is b else len(a.counts)
    leaders = list(range(shift + len(b.counts)))
    sizes = a.counts.tolist()[:shift] + b.counts.tolist()

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    matches, checked, series = [], 0, series_numbers(a.store) if a is b else None
    with meter("checking", len(candidates), progress) as show:
        for done, (i, j) in enumerate(zip(*candidates.T.tolist(), strict=True), 1):
            show(done)
            one, two = sorted([leader(i), leader(j + shift)], key=sizes.__getitem__)
            if one == two and sizes[one] > _SMALL_GROUP:
                continue
            if series is not None and series[a.sample(i)] == series[a.sample(j)] >= 0:
                continue  # thin slices of one scan look alike, and are no copies
            checked += 1
            views = itertools.product(a.thumbnails(i), b.thumbnails(j))
            if any(itertools.starmap(look_the_same, views)):
                matches.append((i, j))
                leaders[one], sizes[two] = two, sizes[two] + sizes[one] * (one != two)
    return matches, checked


def _pairs(
    a: SignedPictures, b: SignedPictures, matches: Sequence[tuple[int, int]]
) -> Iterator[tuple[Use, Use]]:
    """Within a pack, the earlier sample comes first, and none is paired with itself."""
    pairs = _between(a, b, matches)
    if a is not b:
        return pairs
    shown = np.unique(a.owners)
    equal = (pair for n in shown[a.counts[shown] > 1].tolist() for pair in _within(a.uses(n)))
    both = itertools.chain(equal, pairs)
    return ((min(pair), max(pair)) for pair in both if pair[0].sample != pair[1].sample)


def _within(uses: list[Use]) -> Iterator[tuple[Use, Use]]:
    if len(uses) <= _SMALL_GROUP:
        return itertools.combinations(uses, 2)
    return itertools.product(uses[:1], uses[1:])


def _between(
    a: SignedPictures, b: SignedPictures, matches: Sequence[tuple[int, int]]
) -> Iterator[tuple[Use, Use]]:
    """A picture that many samples show names them all once, and only the first from then on."""
    named: set[tuple[SignedPictures, int]] = set()

    def uses(pictures: SignedPictures, number: int) -> list[Use]:
        most = 1 if (pictures, number) in named and pictures.counts[number] > _SMALL_GROUP else None
        named.add((pictures, number))
        return pictures.uses(number, most)

    for i, j in matches:
        first, second = uses(a, i), uses(b, j)
        if len(first) + len(second) <= _SMALL_GROUP:
            yield from itertools.product(first, second)
        else:
            yield from itertools.product(first, second[:1])
            yield from itertools.product(first[:1], second[1:])
