"""One shard's pixels: decode, resize, measure and write every picture, then their index."""

import operator
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from packer.errors import Unreadable
from packer.findings import Findings
from packer.output.moments import Moments
from packer.output.receipts import Receipt, Skip, TaskResult, zscore_constants
from packer.output.shard_files import PixelWriter, draft, reuse, write_arrow
from packer.planning.field_plan import FieldPlan
from packer.runners.heartbeat import Heartbeat
from packer.sources.source import Picture
from packer.stamps import stamp_of
from packer.tasks import pixels, voxels, zscores
from packer.tasks.definitions import PixelTask
from packer.tasks.encoding import encoded
from packer.tasks.prepared import Decoder, Prepared, hash_of
from reader.errors import MissingExtra, PackError
from reader.format.columns import index_columns
from reader.format.normalization import scaling_of


def run(task: PixelTask, heartbeat: Heartbeat) -> TaskResult:
    pack = Path(task.pack)
    earlier = reuse(pack, task.earlier, heartbeat)
    if earlier and (task.skip or not earlier.receipt.skipped):
        return earlier
    receipt = Receipt(0, Findings(), moments={name: Moments() for name in task.plans})
    decoders = {name: Decoder(plan) for name, plan in task.plans.items()}
    index: list[dict[str, Any]] = []
    counts: Counter[int] = Counter()
    with ExitStack() as stack:
        writers = {
            name: PixelWriter(stack.enter_context(draft(pack)), plan.file_dtype)
            for name, plan in task.plans.items()
            if not task.measure_only
        }
        for row in range(task.rows):
            sample, findings, name = {}, Findings(), ""
            try:
                for name, decoder in decoders.items():
                    picture, opening = task.pictures[name][row], partial(heartbeat.at, row)
                    sample[name] = decoder(picture, findings.about(row), opening)
                entry: dict[str, Any] = {}
                for name, writer in writers.items():
                    entry |= _write_field(name, sample, task.plans[name], writer)
            except MissingExtra as error:
                raise PackError(f"{task.pictures[name][row].location}: {error}") from None
            except (PackError, MemoryError) as error:
                if task.skip and isinstance(error, Unreadable):
                    receipt.skipped[row] = Skip(name, str(error))
                    continue
                raise _named(error, task.pictures[name][row]) from None
            index.append(entry)
            receipt.findings.merge(findings, int)
            for name in sample:
                receipt.moments[name] += sample[name].moments
                counts.update(sample[name].class_counts)
            _measure_zscores(sample, task.plans, receipt)
        for name, writer in writers.items():
            receipt.pixels[name] = writer.finish(pack, stamp_of(task.stamp, name))
    receipt.rows, receipt.class_counts = len(index), dict(sorted(counts.items()))
    fields = {name: task.plans[name].field() for name in writers}
    file = write_arrow(pack, task.stamp, index_columns(fields), index, receipt)
    return TaskResult(file, receipt, decoded=len(index) * len(task.plans))


def _measure_zscores(
    sample: dict[str, Prepared], plans: dict[str, FieldPlan], receipt: Receipt
) -> None:
    for name, plan in plans.items():
        if own := sample[name].zscore:
            receipt.zscores.setdefault(name, []).append(own)
        elif plan.zscore == "foreground":
            mask = next(sample[other] for other in plans if plans[other].kind == "mask")
            seen = zscores.of_foreground(sample[name].pixels, mask.pixels)
            before = receipt.foreground.get(name)
            receipt.foreground[name] = list(map(operator.add, before, seen)) if before else seen


def _normalized(name: str, sample: dict[str, Prepared], plan: FieldPlan) -> np.ndarray:
    prepared, field = sample[name], plan.field()
    ends = sample[(plan.normalize and plan.normalize.range_from) or name].range
    own = [zscore_constants(prepared.zscore)] if prepared.zscore else np.array(ends, np.float32)
    scaling = scaling_of(field, *own[: len(field.scaled_by(name))])
    result = np.empty(prepared.pixels.shape, plan.storage)
    for at in np.ndindex(result.shape[:-3]):  # a volume's slices, or a whole picture
        values = scaling.apply(prepared.pixels[at].astype(np.float32))
        result[at] = pixels.narrowed(
            values, plan.storage, "use storage: raw or float32, or normalize it"
        )
    return result


def _named(error: BaseException, picture: Picture) -> PackError:
    reason = "there is not enough memory for it" if isinstance(error, MemoryError) else error
    advice = "; replace it, or set on_error: skip" if isinstance(error, Unreadable) else ""
    return PackError(f"{picture.location}: {reason}{advice}")


def _write_field(
    name: str, sample: dict[str, Prepared], plan: FieldPlan, writer: PixelWriter
) -> Any:
    prepared, field = sample[name], plan.field()
    data = prepared.pixels
    if prepared.jpeg:
        data = np.frombuffer(prepared.jpeg, np.uint8)
    elif field.encoded:
        data = encoded(data, plan)
    elif field.prenormalized:
        data = _normalized(name, sample, plan)
    start, size = writer.add(data[..., 0] if plan.kind == "mask" and not field.encoded else data)
    shape, entry = prepared.pixels.shape, dict[str, Any]()
    if plan.kind == "flow":
        entry[f"{name}.unknown"] = np.isnan(prepared.pixels[..., 0]).sum()
    if plan.kind == "mask" and plan.volume:
        entry[f"{name}.labelled"] = voxels.some_labelled(prepared.pixels)
    return entry | {
        f"{name}.extent": (start, size, *shape[:-1]),
        f"{name}.range": prepared.range,
        f"{name}.hash": hash_of(prepared.pixels),
        f"{name}.source": prepared.source,
    }
