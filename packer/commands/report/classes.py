"""The report's tables of classes."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from packer.commands.display import Data
from packer.commands.look import tones
from packer.commands.report.census import Census, Masks
from packer.commands.report.words import percent, safe
from packer.text import counted
from reader.store.store import Store

_LISTED, _IN_SIGHT = 2000, 14


def tables(
    store: Store, census: Census, shown: Collection[int], videos: Data | None
) -> Iterator[str]:
    """The classes that are `shown` in the gallery link to it. `videos` is as `inspect` has it."""
    if census.label:
        yield from _of_labels(store, census, shown, videos)
    for masks in census.masks.values():
        yield from _of_masks(store, masks, shown if masks is census.mask else ())
    if not (census.label or census.masks):
        yield "<p>This pack has no labels and no masks of classes.</p>"


def swatch(colour: Sequence[int]) -> str:
    return f'<i class="swatch" style="background:#{bytes(colour).hex()}"></i>'


def mask_swatch(value: int) -> str:
    return swatch(tones.mask_colours(np.array([[value]]))[0, 0].tolist())


def _of_labels(
    store: Store, census: Census, shown: Collection[int], videos: Data | None
) -> Iterator[str]:
    manifest, field = store.manifest, store.fields[str(census.label)]
    columns: dict[str, Mapping[int, int]] = {"Samples": census.samples}
    unit = "sample"
    if videos:
        columns["Videos"] = videos["class_counts"]
    if field.per_instance:
        columns, unit = {"Instances": manifest.class_counts} | columns, "instance"
    counts = next(iter(columns.values()))
    sizes = {label: counts.get(label, 0) for label in {*manifest.classes, *census.samples}}
    bare = len(store) - np.count_nonzero(np.diff(census.rows, prepend=-1))
    yield f"<p>{counted(len(sizes), 'class')}, by their number of {unit}s."
    yield f" Without any class: {counted(int(bare), 'sample')}.</p>" if bare else "</p>"
    ranked = _ranked(sizes)
    cells = {
        n: [_linked(census.name_of(n), n, shown), *(f"{c.get(n, 0):,}" for c in columns.values())]
        for n in ranked
    }
    yield from _table(["Class", *columns], cells, sizes)


def _of_masks(store: Store, masks: Masks, shown: Collection[int]) -> Iterator[str]:
    sizes = {value: masks.pixels[value] for value in {*masks.names, *masks.pixels}}
    unit, total = f"{masks.unit}s", masks.pixels.total()
    what = counted(len(masks.names), "class") if masks.names else counted(len(sizes), "value")
    source = f"all the {unit}, without padding"
    if not masks.exact:
        source = f"the {unit} of {len(masks.read):,} of the {len(store):,} masks, chosen at random"
        source += "; a rare class may be missed"
    yield f"<p><code>{safe(masks.name)}</code> has {what}{'' if masks.names else ' with no name'}. "
    yield f"The shares are of {source}.</p>"
    cells = {
        n: [mask_swatch(n) + _linked(masks.name_of(n), n, shown), percent(sizes[n], total)]
        for n in _ranked(sizes)
    }
    yield from _table(["Class", f"Share of the {unit}"], cells, sizes)


def _linked(name: str, label: int, shown: Collection[int]) -> str:
    return f'<a href="#label={label}">{safe(name)}</a>' if label in shown else safe(name)


def _ranked(sizes: Mapping[int, int]) -> list[int]:
    ranked = sorted(sizes, key=lambda label: (-sizes[label], label))
    return ranked if len(ranked) <= _LISTED else ranked[: _LISTED // 2] + ranked[-_LISTED // 2 :]


def _table(
    heads: Sequence[str], cells: Mapping[int, Sequence[str]], sizes: Mapping[int, int]
) -> Iterator[str]:
    if len(cells) < len(sizes):
        yield f"<p>Only the most and the least common are listed, {_LISTED // 2:,} of each: "
        yield f"{len(sizes) - len(cells):,} are left out.</p>"
    if len(cells) > _IN_SIGHT:
        yield "<p><small>Scroll in the table for the less common ones.</small></p>"
    top = max([1, *sizes.values()])
    yield '<div class="balance" tabindex="0"><table><thead><tr>'
    yield "".join(f"<th>{head}</th>" for head in heads) + "<td></td></tr></thead><tbody>"
    for label, in_class in cells.items():
        bar = f'<i class="bar" style="width:{sizes[label] / top:.1%}"></i>'
        yield f"<tr>{''.join(f'<td>{cell}</td>' for cell in (*in_class, bar))}</tr>"
    yield "</tbody></table></div>"
