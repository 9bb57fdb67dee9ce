"""The report's gallery: which samples it holds, and each one's tile and close-up."""

import base64
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, zip_longest

from PIL import Image

from packer import text
from packer.commands.look.drawing import MOST_PANELS, Tile, draw_tile, scene_of
from packer.commands.look.scene import Scene
from packer.commands.report import values as report_values
from packer.commands.report.census import Census
from packer.commands.report.classes import swatch
from packer.commands.report.findings import Traced
from packer.commands.report.words import safe
from packer.pipeline.identities import name_of
from reader.store.store import Store

_SAMPLES = 200
_VOLUMES = 48  # as each takes three pictures or more
_MOST_BYTES, _THREADS = 20_000_000, 4
_TILE, _SMALLEST, _LARGEST, _LARGEST_OF_SEVERAL = 192, 448, 800, 600  # sides, in pixels
_LEGEND = 30


def cards(
    store: Store, census: Census, findings: Sequence[Traced], surveyed: list[int]
) -> Iterator[tuple[Tile, str]]:
    """Those that matter most come first, until the page is full."""

    def drawn(index: int) -> tuple[Tile, str]:
        scene = scene_of(store, index)
        tile = draw_tile(scene, index, name_of(store, index), _TILE)
        codes = [one.finding.code for one in findings if _holds(one, index)]
        return tile, _card(store, census, scene, tile, codes)

    chosen, size = _chosen(store, census, findings, surveyed), 0
    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, len(chosen), _THREADS):  # few at a time, as pictures can be huge
            for tile, card in threads.map(drawn, chosen[start : start + _THREADS]):
                yield tile, card
                if (size := size + len(card)) > _MOST_BYTES:
                    return


def _holds(one: Traced, index: int) -> bool:
    at = one.samples.searchsorted(index)
    return bool(at < len(one.samples) and one.samples[at] == index)


def _chosen(
    store: Store, census: Census, findings: Sequence[Traced], surveyed: list[int]
) -> list[int]:
    """The findings take turns. Classes and chance have a part that they cannot take."""
    most = _VOLUMES if store.fields[str(store.manifest.grid)].is_volume else _SAMPLES
    turns = chain.from_iterable(zip_longest(*(one.samples[:most].tolist() for one in findings)))
    found = [index for index in dict.fromkeys(turns) if index is not None][: 2 * most]
    first = found[: most // 4] + census.examples()[: most // 2] + surveyed[: most // 4]
    chosen = list(dict.fromkeys(first + found))
    return list(dict.fromkeys(chosen + surveyed))[: max(most, len(chosen))]


def _card(store: Store, census: Census, scene: Scene, tile: Tile, codes: list[str]) -> str:
    index, labels = tile.index, census.of(tile.index)
    captions = scene.sample.get("captions")
    lines = [text.some([census.name_of(label) for label in labels], 6)]
    lines += [text.some(captions, 2, "\n")] if isinstance(captions, list) else []
    if (members := sum(field.has_pixels for field in store.fields.values())) > MOST_PANELS:
        lines.append(f"Open it to see all {members} members.")
    title, marks = f"<b>{index}</b> {safe(tile.name)}", f"<mark>{safe(', '.join(codes))}</mark>"
    return (
        f'<figure id="sample-{index}" data-sample="{index}" '
        f'data-label="{" ".join(map(str, labels))}" data-finding="{safe(" ".join(codes), 9000)}" '
        f'class="{"wide" * (tile.picture.width > _TILE)}" '
        f'style="width:{max(tile.picture.width, 150)}px">'
        f'<button aria-label="Open sample {index}">{_stack(tile, _side(store, index) < _TILE / 4)}'
        f"</button><figcaption><div>{title}</div>"
        f"{''.join(f'<div>{safe(line, 600)}</div>' for line in lines)}{marks}</figcaption>"
        f'<template><h2 id="title">{title} {marks}</h2>'
        f'<div class="members">{"".join(_members(store, scene, index))}</div>'
        f"<dl>{''.join(report_values.rows(store, census, index, scene.sample))}</dl>"
        "</template></figure>"
    )


def _side(store: Store, index: int) -> int:
    names = [name for name, field in store.fields.items() if field.has_pixels]
    return max(max(store.size(name, index)) for name in names)


def _members(store: Store, scene: Scene, index: int) -> Iterator[str]:
    """Each on its own, so that they can stand one under another in a narrow window."""
    members = {name: field for name, field in store.fields.items() if field.has_pixels}
    largest, stored = _LARGEST if len(members) == 1 else _LARGEST_OF_SEVERAL, _side(store, index)
    # Small pictures grow by a whole factor, so that all their pixels are of one size.
    side = min(stored * -(-_SMALLEST // stored), largest)
    for name, field in members.items():
        alone = replace(scene, fields={name: field}, views=scene.views or [scene])
        tile = draw_tile(alone, index, name, side)
        notes = []
        if not field.is_volume and max(size := store.size(name, index)) > side:
            notes.append(f"Reduced from {size[0]}x{size[1]}.")
        drawn = MOST_PANELS if field.is_volume else 3 if field.channels >= 3 else 1
        if field.kind == "image" and field.channels > drawn:
            notes.append(f"Shows the first {drawn} of {field.channels} channels.")
        if name == scene.grid and not store.first_of("mask"):  # whose legend is among the values
            notes += [swatch(entry.colour) + safe(entry.name) for entry in tile.legend[:_LEGEND]]
            notes += [f"and {len(tile.legend) - _LEGEND} more"] * (len(tile.legend) > _LEGEND)
        exact = field.kind == "mask" or stored < side / 4
        yield (
            f'<div class="member{" volume" * field.is_volume}" '
            f'style="--ratio:{tile.picture.width / tile.picture.height:.4f}">'
            f"<p><b>{safe(name)}</b> {_source(store, scene, name)} "
            f"<small>{' '.join(notes)}</small></p><div>{_stack(tile, exact)}</div></div>"
        )


def _source(store: Store, scene: Scene, name: str) -> str:
    keys = [f"{name}_path", *["path"] * (name == (store.first_of("image") or scene.grid))]
    paths = [path for key in keys if isinstance(path := scene.sample.get(key), str) and path]
    return safe(paths[0], 1000) if paths else "<small>The pack does not name its file.</small>"


def _stack(tile: Tile, exact: bool) -> str:
    """Flat colours take less room without loss."""
    layers = "".join(_image(layer, True, name) for name, layer in tile.layers.items())
    return f'<span class="stack">{_image(tile.picture, exact)}{layers}</span>'


def _image(picture: Image.Image, exact: bool, layer: str = "") -> str:
    data = io.BytesIO()
    picture.save(data, "webp", lossless=exact, quality=10 if exact else 78, method=1)
    source = f"data:image/webp;base64,{base64.b64encode(data.getvalue()).decode()}"
    size = f'width="{picture.width}" height="{picture.height}"'
    return f'<img class="{layer}" alt="" {size} src="{source}">'
