"""The report's gallery: which samples it holds, and each one's card."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from packer import text
from packer.commands.look.captions import title_of
from packer.commands.look.drawing import MOST_PANELS, Tile, draw_tile, scene_of
from packer.commands.report.census import Census
from packer.commands.report.close_up import close_up, longest_side, stack
from packer.commands.report.copies import Copies
from packer.commands.report.findings import Traced
from packer.commands.report.words import safe
from packer.pipeline.series import in_turns, shuffled
from reader.store.store import Store

_SAMPLES = 200
_VOLUMES = 48  # as each takes three pictures or more
_MOST_BYTES, _THREADS = 20_000_000, 4
_TILE = 192  # its side, in pixels


class Card(NamedTuple):
    """A sample's HTML, but for its copies, whose links need the whole gallery to be known."""

    number: int
    before: str
    after: str

    def html(self, copies: Copies, shown: Collection[int]) -> str:
        return "".join([self.before, *copies.described(self.number, shown), self.after])


def chosen(
    store: Store, census: Census, findings: Sequence[Traced], copies: Copies,
    series: np.ndarray | None, surveyed: list[int],
) -> list[int]:  # fmt: skip
    """The findings take turns. Classes and chance have a part that they cannot take."""
    if not store.manifest.grid:
        return []
    most = _VOLUMES if store.fields[store.manifest.grid].is_volume else _SAMPLES
    chance = surveyed[:most] if series is None else shuffled(len(store), 0, series)[:most].tolist()
    each = (in_turns(one.samples, series)[:most].tolist() for one in findings)
    turns = chain.from_iterable(zip_longest(*each))
    found = [index for index in dict.fromkeys(turns) if index is not None][: 2 * most]
    first = found[: most // 4] + census.examples()[: most // 2] + chance[: most // 4]
    needed = copies.with_firsts(first + found)
    return copies.with_firsts(needed + chance)[: max(most, len(needed))]


def cards(
    store: Store, census: Census, findings: Sequence[Traced], samples: list[int]
) -> Iterator[tuple[Tile, Card]]:
    """Of the first samples, until the page is full."""

    def drawn(index: int) -> tuple[Tile, Card]:
        scene = scene_of(store, index)
        tile = draw_tile(scene, index, title_of(store, index), _TILE)
        codes = [one.finding.code for one in findings if _holds(one, index)]
        return tile, _card(store, census, tile, codes, close_up(store, census, scene, index))

    size = 0
    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, len(samples), _THREADS):  # few at a time, as pictures can be huge
            for tile, card in threads.map(drawn, samples[start : start + _THREADS]):
                yield tile, card
                if (size := size + len(card.before) + len(card.after)) > _MOST_BYTES:
                    return


def _holds(one: Traced, index: int) -> bool:
    at = one.samples.searchsorted(index)
    return bool(at < len(one.samples) and one.samples[at] == index)


def _card(store: Store, census: Census, tile: Tile, codes: list[str], opened: str) -> Card:
    index, labels = tile.index, census.of(tile.index)
    lines = [safe(text.some([census.name_of(label) for label in labels], 6), 600)]
    lines += [safe(words, 160) for words in tile.texts[:2]]
    if (members := sum(field.has_pixels for field in store.fields.values())) > MOST_PANELS:
        lines.append(f"Open it to see all {members} members.")
    title, marks = f"<b>{index}</b> {safe(tile.name)}", f"<mark>{safe(', '.join(codes))}</mark>"
    picture = stack(tile, longest_side(store, index) < _TILE / 4)
    before = (
        f'<figure id="sample-{index}" data-sample="{index}" '
        f'data-label="{" ".join(map(str, labels))}" data-finding="{safe(" ".join(codes), 9000)}" '
        f'class="{"wide" * (tile.picture.width > _TILE)}" '
        f'style="width:{max(tile.picture.width, 150)}px">'
        f'<button aria-label="Open sample {index}">{picture}</button><figcaption><div>{title}</div>'
        f"{''.join(f'<div>{line}</div>' for line in lines)}{marks}</figcaption>"
        f'<template><h2 id="title" tabindex="-1">{title} {marks}</h2>'
    )
    return Card(index, before, f"{opened}</template></figure>")
