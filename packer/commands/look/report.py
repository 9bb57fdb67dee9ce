"""`packer report`: one HTML page that needs no network. Its size does not grow with the pack."""

import base64
import io
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from PIL import Image

from packer import text
from packer.commands import display
from packer.commands.look import inspection
from packer.commands.look.drawing import Tile, tile_of
from packer.commands.look.layers import one_line
from packer.commands.look.samples import is_known
from reader.store.store import Store

_SIDE = 224
_GALLERY, _SURVEYED, _CLASSES, _EXAMPLES, _BINS = 200, 10_000, 60, 20, 40
_VOLUMES = 48  # in the gallery, as each takes three pictures or more


def report(store: Store, output: str) -> dict[str, Any]:
    draws = random.Random(0)
    surveyed = draws.sample(range(len(store)), min(len(store), _SURVEYED))
    grid = store.manifest.grid
    cards, values, shown = [], defaultdict(list), set[int]()
    chosen = _gallery(store, surveyed) if grid else []
    for index in chosen:
        tile = tile_of(store, index, _SIDE)
        cards.append(_card(store, tile))
        shown |= set(tile.labels)
        for title, some in _some_values(store, tile):
            values[title].append(some)
    charts = [
        _histogram(f"{what}, in the gallery", np.concatenate(v)) for what, v in values.items()
    ]
    charts += _size_charts(store, surveyed) if grid else []
    shards = store.manifest.pool or store.manifest.shards
    megabytes = [sum(file.bytes for file in shard.files) / 1e6 for shard in shards]
    charts.append(_histogram(f"Sizes of {len(shards):,} shard(s), in MB", np.array(megabytes)))
    overview = inspection.overview(store)
    page = Template(
        resources.files("packer.commands.look").joinpath("report.html").read_text("utf-8")
    )
    html = page.substitute(
        title=_text(Path(store.path).name),
        summary=f"{len(store):,} samples, {text.size(overview['bytes'])}, "
        f"pack id {store.manifest.pack_id}",
        fields=_text_block(display.fields(overview)),
        findings="".join(_findings(store, set(chosen))) or "<p>None.</p>",
        classes=_classes(store),
        charts="".join(charts),
        class_options=_options(
            {n: store.manifest.classes.get(n, str(n)) for n in sorted(shown)[:2000]}
        ),
        finding_options=_options(
            {f.code: f.code for f in store.manifest.findings if set(f.samples) & set(chosen)}
        ),
        cards="".join(cards),
    )
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    return {"output": output, "samples": chosen, "bytes": Path(output).write_bytes(html.encode())}


def _text(words: object, most: int = 300) -> str:
    return escape(one_line(words, most))


def _text_block(lines: Iterator[str]) -> str:
    return "\n".join(map(_text, lines))


def _options(named: dict[Any, str]) -> str:
    return "".join(
        f'<option value="{_text(key)}">{_text(name, 60)}</option>' for key, name in named.items()
    )


def _some_values(store: Store, tile: Tile) -> Iterator[tuple[str, np.ndarray]]:
    for name, field in store.fields.items():
        for sample in tile.samples if field.has_channels else ():
            pixels = sample[name]
            if field.kind != "image":
                pixels = pixels[is_known(pixels, field)]
            flat = np.hypot(*pixels.T.astype(float)) if field.kind == "flow" else pixels.reshape(-1)
            chosen = np.random.default_rng(tile.index).integers(0, flat.size or 1, 2000)
            what = "Lengths" if field.kind == "flow" else "Values"
            yield f"{what} of {name}", flat[chosen] if flat.size else flat


def _gallery(store: Store, surveyed: list[int]) -> list[int]:
    """Examples of each finding, then one sample for each class, then random ones."""
    most = _VOLUMES if store.fields[str(store.manifest.grid)].is_volume else _GALLERY
    chosen = [i for finding in store.manifest.findings for i in finding.samples[:6]][: most // 2]
    if label := store.first_of("label"):
        examples = {n: i for i in surveyed for n in np.ravel(store.value(label, i)).tolist()}
        chosen += list(examples.values())[: most // 2]
    return sorted([i for i in dict.fromkeys(chosen + surveyed) if 0 <= i < len(store)][:most])


def _image(picture: Image.Image, layer: str = "") -> str:
    data, kind = io.BytesIO(), "png" if layer else "jpeg"
    picture.save(data, kind, quality=80)
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    return f'<img class="{layer}" alt="" src="{source}">'


def _card(store: Store, tile: Tile) -> str:
    codes = [finding.code for finding in store.manifest.findings if tile.index in finding.samples]
    classes = [store.manifest.classes.get(label, label) for label in dict.fromkeys(tile.labels)]
    lines = [text.some(classes, 6), *tile.samples[0].get("captions", [])[:2]]
    return (
        f'<figure id="sample-{tile.index}" data-classes="{" ".join(map(str, set(tile.labels)))}" '
        f'data-findings="{_text(" ".join(codes), 2000)}" '
        f'style="width:{max(tile.picture.width, 150)}px">'
        f"<div>{_image(tile.picture)}{''.join(_image(p, n) for n, p in tile.layers.items())}</div>"
        f"<figcaption><b>{tile.index}</b> {_text(tile.name)}"
        f"{''.join(f'<br>{_text(line)}' for line in lines if line)}"
        f"<br><mark>{_text(', '.join(codes))}</mark></figcaption></figure>"
    )


def _findings(store: Store, shown: set[int]) -> Iterator[str]:
    for finding in store.manifest.findings:
        examples = "".join(f"<li>{_text(example)}</li>" for example in finding.examples[:_EXAMPLES])
        links = " ".join(f'<a href="#sample-{i}">{i}</a>' for i in finding.samples if i in shown)
        yield (
            f'<details class="{finding.level}"{" open" * (finding.level == "warning")}>'
            f"<summary><code>{_text(finding.code)}</code> {_text(finding.message)}: "
            f"<b>{finding.count:,}</b> ({_text(finding.action)})</summary>"
            f"<ul>{examples}</ul>{f'<p>In the gallery: {links}</p>' if links else ''}</details>"
        )


def _classes(store: Store) -> str:
    counts, classes = store.manifest.class_counts, store.manifest.classes
    ranked = sorted(classes, key=lambda label: -counts.get(label, 0))
    if not ranked:
        return "<p>None.</p>"
    cut = len(ranked) > _CLASSES
    listed = ranked[: _CLASSES * 2 // 3] + ranked[-_CLASSES // 3 :] if cut else ranked
    top = max(counts.get(ranked[0], 0), 1)
    rows = "".join(
        f"<div><span>{_text(classes[label], 60)}</span><span>{counts.get(label, 0):,}</span>"
        f'<i style="width:{counts.get(label, 0) / top:.1%}"></i></div>'
        for label in listed
    )
    note = f"<p>The most and the least common of {len(ranked):,}.</p>" if cut else ""
    return f'{note}<div class="balance">{rows}</div>'


def _size_charts(store: Store, surveyed: Sequence[int]) -> list[str]:
    grid, boxes = str(store.manifest.grid), store.first_of("boxes")
    of = f", {len(surveyed):,} random samples" * (len(surveyed) < len(store))
    volumes = store.fields[grid].is_volume  # whose original axes may be in another order
    known = "original_size" in store.fields and not volumes
    sizes = np.array(
        [store.value("original_size", i) if known else store.size(grid, i) for i in surveyed]
    )
    state = "Original" if known else "Stored"
    sides = ["depths"] * volumes + ["heights", "widths"]
    charts = [_histogram(f"{state} {side}{of}", sizes[:, k]) for k, side in enumerate(sides)]
    if volumes:
        spacings = np.array([inspection.grid_of(store, i).spacing for i in surveyed]).round(4)
        charts += [
            _histogram(f"Spacings along {axis}, in mm{of}", spacings[:, k])
            for k, axis in enumerate("DHW")
        ]
    if boxes:
        found = [store.value(boxes, i) for i in surveyed]
        roots = np.sqrt(np.concatenate([(b[:, 2:] - b[:, :2]).prod(axis=1) for b in found]))
        charts.append(_histogram(f"Instances in an image{of}", np.array([len(b) for b in found])))
        charts.append(_histogram(f"Box sizes, as the root of the area{of}", roots))
    return charts


def _histogram(title: str, values: np.ndarray) -> str:
    with np.errstate(invalid="ignore"):
        whole, values = values.dtype.kind in "iu", values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        return ""
    low, high = values.min(), values.max()
    step = (np.ceil((high - low + 1) / _BINS) if whole else (high - low) / _BINS) or 1
    counts = np.bincount(((values - low) // step).clip(0, _BINS - 1).astype(int))
    bars = "".join(
        f'<i style="height:{count / counts.max():.1%}" '
        f'title="from {low + k * step:.4g}: {count:,}"></i>'
        for k, count in enumerate(counts)
    )
    ends = f"<span>{low:.5g}</span><span>{high:.5g}</span>"
    return f'<div class="chart"><h3>{_text(title)}</h3><div>{bars}</div><p>{ends}</p></div>'
