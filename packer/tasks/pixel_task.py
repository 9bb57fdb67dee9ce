"""One shard's pixels: copy each picture or decode, resize and measure it; then their index."""

import operator
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from packer.errors import Unreadable
from packer.finding_codes import CODES
from packer.findings import Findings
from packer.formats.interface import Header
from packer.output.moments import Moments
from packer.output.receipts import Receipt, Skip, TaskResult
from packer.output.shard_files import reuse
from packer.planning.field_plan import FieldPlan
from packer.runners.heartbeat import Heartbeat
from packer.sources.source import SourcePicture
from packer.tasks import copying, indexes, white_masks, zscores
from packer.tasks.definitions import PixelTask
from packer.tasks.field_writer import FieldWriter, Sample
from packer.tasks.prepared import Copied, Decoder, Prepared
from reader.errors import MissingExtra, PackError
from reader.format.manifest import File


def run(tasks: Sequence[PixelTask], heartbeat: Heartbeat) -> list[TaskResult]:
    """Several tasks are the shards of one video. They share its decoder, and are skipped as one."""
    decoders = {name: Decoder(plan) for name, plan in tasks[0].plans.items()}
    results, damaged = [], dict[str, Skip]()
    for task in tasks:
        while not (result := _shard(task, decoders, damaged, heartbeat)):
            pass  # once more for each video that turns out to be damaged
        results.append(result)
        heartbeat.before += task.rows
    skip = next((skip for one in results for skip in one.receipt.skipped.values()), None)
    if skip and len(tasks) > 1:
        for task, result in zip(tasks, results, strict=True):
            result.receipt = _blank_receipt(task)
            result.receipt.skipped = dict.fromkeys(range(task.rows), skip)
    return results


def _blank_receipt(task: PixelTask) -> Receipt:
    return Receipt(0, Findings(), moments={name: Moments() for name in task.plans})


def _shard(
    task: PixelTask, decoders: dict[str, Decoder], damaged: dict[str, Skip], heartbeat: Heartbeat
) -> TaskResult | None:
    """None if it has added a video to `damaged`: earlier frames may have been spoilt unseen."""
    pack = Path(task.pack)
    earlier = reuse(pack, task.earlier, heartbeat)
    if earlier and (task.skip or not earlier.receipt.skipped):
        copying.list_again(task, earlier, heartbeat)
        return earlier if task.measure_only else indexes.with_checksums(task, earlier, heartbeat)
    receipt = _blank_receipt(task)
    result = TaskResult(File("", 0, ""), receipt)
    readers = {name: _FieldReader(task, name, decoders[name], heartbeat) for name in task.plans}
    pictures = next(iter(task.pictures.values()))
    index: list[dict[str, Any]] = []
    counts: Counter[int] = Counter()
    with ExitStack() as stack:
        writers = {
            name: FieldWriter(task, name, stack) for name in task.plans if not task.measure_only
        }
        for row in range(task.rows):
            if pictures[row].name in damaged:
                receipt.skipped[row] = damaged[pictures[row].name]
                continue
            sample, findings, name = Sample(), Findings(), ""
            try:
                for name, reader in readers.items():
                    sample[name] = reader.read(row, findings)
                entry: dict[str, Any] = {}
                for name, writer in writers.items():  # noqa: B007, as an error's message needs it
                    entry |= writer.add(row, sample)
            except MissingExtra as error:
                raise PackError(f"{task.pictures[name][row].location}: {error}") from None
            except (PackError, MemoryError) as error:
                if task.skip and isinstance(error, Unreadable):
                    receipt.skipped[row] = Skip(name, str(error))
                    if pictures[row].header.timeline:
                        damaged[pictures[row].name] = receipt.skipped[row]
                        return None
                    continue
                raise _named(error, task.pictures[name][row]) from None
            index.append(entry)
            receipt.findings.merge(findings, int)
            for name, picture in sample.items():
                receipt.moments[name] += picture.measures.moments
                counts.update(picture.measures.class_counts)
                decoded = isinstance(picture, Prepared) and not picture.copied
                result.decoded += decoded
                result.copied += not decoded
                result.damaged += decoded and readers[name].has_place(row)
            _measure_zscores(sample, task.plans, receipt)
        receipt.pixels = {name: writer.finish() for name, writer in writers.items()}
    receipt.rows, receipt.class_counts = len(index), dict(sorted(counts.items()))
    if not task.dry_run:
        result.file = indexes.write(task, index, receipt)
    return result


class _FieldReader:
    """Gives the same pictures and findings, whether it copies or decodes."""

    def __init__(self, task: PixelTask, name: str, decoder: Decoder, heartbeat: Heartbeat) -> None:
        self._task, self._name, self._heartbeat = task, name, heartbeat
        self._decoder = decoder
        self._last: Header | None = None

    def has_place(self, row: int) -> bool:
        return self._name in self._task.places and bool(self._task.places[self._name][row])

    def read(self, row: int, findings: Findings) -> Prepared | Copied:
        picture = self._task.pictures[self._name][row]
        first = picture.header.frames < 2 or picture.header != self._last
        self._last, got = picture.header, None
        if self.has_place(row):
            self._heartbeat.at(row)
            got = copying.take(self._task, self._name, row)
        made = got or self._decoder(picture, partial(self._heartbeat.at, row))
        for code, detail, named in made.measures.file_notes * first + made.measures.notes:
            words = {"field": self._name} if CODES[code].remedies else None
            findings.add(code, detail + picture.name * named, row, words)
        return white_masks.as_planned(made, picture, self._task.plans[self._name])


def _measure_zscores(sample: Sample, plans: dict[str, FieldPlan], receipt: Receipt) -> None:
    def voxels_of(name: str) -> np.ndarray:
        if isinstance(prepared := sample[name], Prepared):
            return prepared.pixels
        return copying.restored(prepared.stored, prepared.columns, plans[name])

    for name, plan in plans.items():
        if zscore := sample[name].measures.zscore:
            receipt.zscores.setdefault(name, []).append(zscore)
        elif plan.zscore == "foreground":
            mask = next(other for other in plans if plans[other].kind == "mask")
            labels = white_masks.with_white_labelled(voxels_of(mask), plans[mask])
            seen = zscores.of_foreground(voxels_of(name), labels)
            before = receipt.foreground.get(name)
            receipt.foreground[name] = list(map(operator.add, before, seen)) if before else seen


def _named(error: BaseException, picture: SourcePicture) -> PackError:
    reason = "there is not enough memory for it" if isinstance(error, MemoryError) else error
    advice = "; replace it, or set on_error: skip" if isinstance(error, Unreadable) else ""
    return PackError(f"{picture.location}: {reason}{advice}")
