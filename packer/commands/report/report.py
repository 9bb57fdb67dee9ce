"""`packer report`: one HTML page that needs no network. Its size does not grow with the pack."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from packer import text
from packer.commands import display
from packer.commands.look import inspection
from packer.commands.report import charts as report_charts
from packer.commands.report import classes as report_classes
from packer.commands.report import gallery as report_gallery
from packer.commands.report.census import Census
from packer.commands.report.copies import Copies
from packer.commands.report.findings import Traced, caveat, described, extent, traced
from packer.commands.report.words import alphabetical, safe
from packer.output.signed_files import SignedFile
from packer.pipeline.series import in_turns, series_numbers
from packer.text import counted
from reader.store.store import Store

_SURVEYED = 10_000


def report(store: Store, output: str, overwrite: bool = False) -> dict[str, object]:
    file = SignedFile(output, "report", overwrite)
    surveyed = random.Random(0).sample(range(len(store)), min(len(store), _SURVEYED))
    census = Census(store, surveyed)
    findings = [traced(store, census, finding) for finding in store.manifest.findings]
    findings.sort(key=lambda one: one.finding.level != "warning")
    copies, series = Copies(store, census), series_numbers(store)
    chosen = report_gallery.chosen(store, census, findings, copies, series, surveyed)
    cards, values = dict[int, report_gallery.Card](), defaultdict(list)
    for tile, card in report_gallery.cards(store, census, findings, chosen):
        cards[tile.index] = card
        for title, some in report_charts.some_values(store, tile):
            values[title].append(some)
    labels = {label for index in cards for label in census.of(index)}
    overview, order = inspection.overview(store), sorted(cards)
    if videos := overview["videos"]:  # else the first screen would be of one video
        order = in_turns(np.array(order, np.int64), series).tolist()
    html = Template(_part("html")).substitute(
        signature=file.blank_signature,
        style=_part("css"),
        script=_part("js"),
        title=safe(Path(store.path).name),
        summary=_summary(store, series, bool(videos)),
        findings="".join(part for one in findings for part in described(one, cards))
        or "<p>None.</p>",
        classes="".join(report_classes.tables(store, census, labels, videos)),
        fields=_fields(overview),
        charts="".join(report_charts.charts(store, surveyed, values, series)),
        left_out=" ".join(_left_out(store, census, len(cards), labels)),
        total=counted(len(store), "sample"),
        class_options="".join(_class_options(census, labels)),
        finding_options="".join(_finding_options(findings, cards)),
        cards="".join(cards[index].html(copies, cards) for index in order),
    )
    size = file.write(html.encode())
    return {"output": output, "samples": sorted(cards), "bytes": size}


def _part(suffix: str) -> str:
    return resources.files("packer.commands.report").joinpath(f"report.{suffix}").read_text("utf-8")


def _summary(store: Store, series: np.ndarray | None, videos: bool) -> str:
    manifest = store.manifest
    classes = [counted(len(manifest.classes), "class")] if manifest.classes else []
    in_series = []
    if series is not None:
        count = int(series.max()) + 1
        in_series = [counted(count, "video") if videos else f"{count:,} series"]
    facts = [counted(len(store), "sample"), *in_series, *classes, text.size(manifest.bytes)]
    return f"{', '.join(facts)}, pack id {safe(manifest.pack_id)}"


def _fields(overview: display.Data) -> str:
    for field in overview["fields"].values():
        if field["kind"] == "mask":  # the mean of class indices says nothing
            field["statistics"] = None
    return "\n".join(safe(line, 1000) for line in display.fields(overview))


def _left_out(store: Store, census: Census, shown: int, labels: Collection[int]) -> Iterator[str]:
    if not store.manifest.grid:
        yield "This pack has no pictures to show."
        return
    yield "Click a sample, or press Enter on it, to look closely."
    if shown < len(store):
        yield f"To keep this page small, the gallery leaves out {len(store) - shown:,} of the"
        yield f"{len(store):,} samples. It holds some with findings, examples of classes and"
        yield "random ones. <code>packer preview PACK --sample N</code> draws any other."
    if missing := len({*store.manifest.classes, *census.samples}.difference(labels)):
        yield f"The menu leaves out {counted(missing, 'class')} with no sample in the gallery."


def _option(value: object, name: str, total: str, note: str = "") -> str:
    facts = f'value="{safe(value)}" data-total="{total}" data-note="{note}"'
    return f"<option {facts}>{safe(name)}</option>"


def _class_options(census: Census, labels: Collection[int]) -> Iterator[str]:
    for label in sorted(labels, key=lambda label: (alphabetical(census.name_of(label)), label)):
        total = counted(census.samples[label], "sample") if census.complete else ""
        yield _option(label, census.name_of(label), total)


def _finding_options(findings: Sequence[Traced], shown: Collection[int]) -> Iterator[str]:
    for one in sorted(findings, key=lambda one: one.finding.code):
        if not set(shown).isdisjoint(one.samples.tolist()):
            yield _option(one.finding.code, one.finding.code, extent(one), caveat(one))
