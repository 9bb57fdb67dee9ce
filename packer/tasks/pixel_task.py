"""One shard's pixels: decode, resize, measure and write every picture, then their index."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from packer import formats
from packer.errors import Unreadable
from packer.findings import Findings, Note
from packer.formats import axes
from packer.formats.interface import Frames, Header
from packer.output.moments import Moments
from packer.output.receipts import Receipt, Skip, TaskResult
from packer.output.shard_files import PixelWriter, draft, reuse, write_arrow
from packer.planning.field_plan import FieldPlan
from packer.runners.heartbeat import Heartbeat
from packer.sources.source import Picture, read_unchanged
from packer.sources.volume import Volume
from packer.stamps import stamp_of
from packer.tasks import pixels, voxels
from packer.tasks.class_indices import pixel_counts
from packer.tasks.definitions import PixelTask
from packer.tasks.encoding import encoded
from reader.errors import MissingExtra, PackError
from reader.format import codecs
from reader.format.columns import index_columns
from reader.format.normalization import scaling_of


class _PreparedPicture(NamedTuple):
    pixels: np.ndarray
    moments: Moments
    range: tuple[float, float]
    source: int  # a hash of the pixels as decoded
    jpeg: bytes | None  # the source's own bytes, if they can be stored as they are
    class_counts: dict[int, int]  # a mask's pixels, if its classes have names


class _Decoder:
    """Keeps its last file, since the slices of a volume come one after another."""

    def __init__(self, plan: FieldPlan) -> None:
        self._plan = plan
        self._header: Header | None = None
        self._data = b""
        self._frames: Frames

    def __call__(
        self, picture: Picture, note: Note, opening: Callable[[str], None]
    ) -> _PreparedPicture:
        """`opening` hears of each file before it is read."""
        plan, header = self._plan, picture.header
        if isinstance(picture, Volume):
            return _prepared_volume(picture, plan, note, opening)
        opening(picture.location)
        if isinstance(picture.content, np.ndarray):
            decoded = picture.content
        else:
            if header != self._header or header.frames < 2:
                self._header, self._data = None, read_unchanged(picture.content, header.hash)
                frames = formats.decode(self._data, plan.request, note)
                self._frames, self._header = axes.resliced(frames, header), header
            decoded = axes.picture(self._frames, header, picture.frame)
        valid, placement = pixels.prepare(decoded, picture, plan, note)
        if decoded.dtype == np.float64:  # as scans are decoded, whatever they hold
            decoded = decoded.astype(picture.header.dtype)
        moments = Moments.of(valid)
        if plan.kind == "image" and moments.flat:
            note("blank")
        whole = pixels.padded(valid, placement.size, plan)
        ends = (moments.low, moments.high)
        ends = ends if whole is valid else (min(ends[0], 0), max(ends[1], 0))
        untouched = placement.original == placement.scaled == placement.size
        own = plan.storage == "jpeg" and untouched and self._readable_as_is(picture)
        jpeg, counts = self._data if own else None, pixel_counts(valid) if plan.classes else {}
        return _PreparedPicture(whole, moments, ends, _hash(decoded), jpeg, counts)

    def _readable_as_is(self, picture: Picture) -> bool:
        header, channels = picture.header, self._plan.channels
        if header.format != "jpeg" or picture.orientation != 1 or header.channels > channels:
            return False
        try:  # the reader's decoder takes fewer kinds of JPEG than the build's
            codecs.decode(np.frombuffer(self._data, np.uint8), self._plan.field(), *header.size)
        except PackError:
            return False
        return True


def _prepared_volume(
    volume: Volume, plan: FieldPlan, note: Note, opening: Callable[[str], None]
) -> _PreparedPicture:
    whole, source = voxels.prepare(volume, plan, note, opening)
    moments = sum(map(Moments.of, whole), Moments())
    if plan.kind == "image" and moments.flat:
        note("blank")
    counts = voxels.voxel_counts(whole) if plan.classes else {}
    return _PreparedPicture(whole, moments, (moments.low, moments.high), source, None, counts)


def run(task: PixelTask, heartbeat: Heartbeat) -> TaskResult:
    pack = Path(task.pack)
    earlier = reuse(pack, task.earlier, heartbeat)
    if earlier and (task.skip or not earlier.receipt.skipped):
        return earlier
    receipt = Receipt(0, Findings(), moments={name: Moments() for name in task.plans})
    decoders = {name: _Decoder(plan) for name, plan in task.plans.items()}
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
        for name, writer in writers.items():
            receipt.pixels[name] = writer.finish(pack, stamp_of(task.stamp, name))
    receipt.rows, receipt.class_counts = len(index), dict(sorted(counts.items()))
    fields = {name: task.plans[name].field() for name in writers}
    file = write_arrow(pack, task.stamp, index_columns(fields), index, receipt)
    return TaskResult(file, receipt, decoded=len(index) * len(task.plans))


def _hash(pixels: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data, seed=pixels.shape[1])


def _named(error: BaseException, picture: Picture) -> PackError:
    reason = "there is not enough memory for it" if isinstance(error, MemoryError) else error
    advice = "; replace it, or set on_error: skip" if isinstance(error, Unreadable) else ""
    return PackError(f"{picture.location}: {reason}{advice}")


def _write_field(
    name: str, sample: dict[str, _PreparedPicture], plan: FieldPlan, writer: PixelWriter
) -> Any:
    prepared, field = sample[name], plan.field()
    data = prepared.pixels
    if prepared.jpeg:
        data = np.frombuffer(prepared.jpeg, np.uint8)
    elif field.encoded:
        data = encoded(data, plan)
    elif field.prenormalized:
        ends = sample[(plan.normalize and plan.normalize.range_from) or name].range
        data = scaling_of(field, *np.array(ends, np.float32)[: len(field.scaled_by(name))]).apply(
            data.astype(np.float32)
        )
        data = pixels.narrowed(data, plan.storage, "use storage: raw or float32, or normalize it")
    start, size = writer.add(data[..., 0] if plan.kind == "mask" and not field.encoded else data)
    shape, entry = prepared.pixels.shape, dict[str, Any]()
    if plan.kind == "flow":
        entry[f"{name}.unknown"] = np.isnan(prepared.pixels[..., 0]).sum()
    if plan.kind == "mask" and plan.volume:
        entry[f"{name}.labelled"] = voxels.some_labelled(prepared.pixels)
    return entry | {
        f"{name}.extent": (start, size, *shape[:-1]),
        f"{name}.range": prepared.range,
        f"{name}.hash": _hash(prepared.pixels),
        f"{name}.source": prepared.source,
    }
