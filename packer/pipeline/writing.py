"""`packer.write`: packs any map-style dataset of dicts, reading each sample once."""

import os
import pickle
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import xxhash

from packer.errors import RecipeError
from packer.findings import Findings
from packer.geometry.placement import place
from packer.output import receipts
from packer.output.folder import Output, explained
from packer.output.shard_files import Finished
from packer.pipeline.lint import linted
from packer.pipeline.sample_fields import SampleFields
from packer.planning import layout
from packer.planning.layout import PixelFacts
from packer.planning.plan import FieldPlan, plan_field
from packer.recipe import recipe_file
from packer.recipe.keys import FieldSettings, Limits, Pixels
from packer.runners.progress import meter
from packer.runners.watch import Watch
from packer.sources.base import Picture
from packer.tasks.definitions import PixelTask, TableTask
from packer.tasks.dispatch import run_task
from reader.errors import PackError
from reader.format.manifest import Field, Manifest
from reader.sizes import parse_size

_SHARD_SIZE = 128 << 20
_MOST_ROWS = 1 << 16


def write(
    dataset: Any,
    output: str | os.PathLike[str],
    *,
    fields: Mapping[str, Mapping[str, Any]] | None = None,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    shard_size: int | str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Pack `dataset[0]` to `dataset[len(dataset) - 1]`, holding one shard in memory at a time.

    Numbers, text, arrays and tensors come back as they went in. PIL images become image fields.
    `fields` declares kinds, and takes a recipe's keys for pixel fields: see docs/recipe.md.
    Returns `output`, `pack_id`, `samples`, `shards`, `bytes` and `findings`.
    """
    if not len(dataset):
        raise PackError("the dataset is empty")
    first = dataset[0]
    if not isinstance(first, Mapping) or not first:
        raise PackError(f"packer.write needs samples that are dicts, not {type(first).__name__}")
    named = classes if isinstance(classes, Mapping) else dict(enumerate(classes or []))
    limit, target = parse_size(shard_size) or _SHARD_SIZE, Output(output)
    with recipe_file.RecipeFile("packer.write").blamed(), explained(target.path), target.claimed():
        writer = _Writer(target, first, fields or {})
        with meter("writing", len(dataset), progress) as show:
            for index in range(len(dataset)):
                writer.add(_sample(dataset, index) if index else first, index)
                if writer.bytes >= limit or len(writer.records) == _MOST_ROWS:
                    writer.flush()
                show(index + 1)
        writer.flush()
        manifest = target.publish(linted(target.unpublished(writer.manifest(named)), None))
    findings = msgspec.to_builtins(manifest.findings)
    counts = {"samples": manifest.samples, "shards": len(manifest.shards), "bytes": manifest.bytes}
    return {"output": str(target.path), "pack_id": manifest.pack_id, "findings": findings} | counts


def _sample(dataset: Any, index: int) -> Any:
    try:
        return dataset[index]
    except Exception as error:
        raise PackError(f"the dataset failed at sample {index}: {error!r}") from error


class _Writer:
    def __init__(
        self, target: Output, first: Mapping[str, Any], declared: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self.target, self.existing = target, target.existing()
        self.schema, self.findings = SampleFields(first, declared), Findings()
        self.plans: dict[str, FieldPlan] = {}
        pictures, values = self.schema.split(first, 0)
        sizes = [picture.size for picture in pictures.values()]
        for name, value in values.items():
            if "kind" not in declared.get(name, {}) and np.shape(value)[-2:] in sizes:
                self.findings.add("array_as_is", name)
        for name, picture in pictures.items():
            keys = {
                **recipe_file.plain(declared.get(name, {})),
                "kind": self.schema.pixel_kinds[name],
            }
            own = recipe_file.convert(keys, FieldSettings, ("fields", name))
            channels = Pixels(channels="rgba") if picture.header.channels == 4 else Pixels()
            plan = self.plans[name] = plan_field(
                name, channels, own, [picture], None, self.findings
            )
            if plan.awaits_statistics and plan.field().prenormalized:
                raise RecipeError("normalize: dataset needs storage: raw here", ["fields", name])
        layout.check_ranges(self.plans)
        self.declared, self.grid = declared, ""
        self.pictures: dict[str, list[Picture]] = defaultdict(list)
        self.records: list[dict[str, Any]] = []
        self.sizes: dict[str, list[np.ndarray]] = defaultdict(list)
        self.written: list[Finished] = []
        self.tables: list[Finished] = []
        self.bytes = self.start = 0

    def add(self, sample: Any, index: int) -> None:
        pictures, values = self.schema.split(sample, index)
        for name, picture in pictures.items():
            header, plan, own = picture.header, self.plans[name], self.declared.get(name, {})
            more = header.channels > max(plan.channels, 2) and "channels" not in own
            other = header.dtype != plan.dtype and "dtype" not in own
            if plan.kind == "image" and (more or other):
                raise PackError(
                    f"sample {index}: {name} has {header.channels} channel(s) of {header.dtype}, "
                    "unlike sample 0; declare its channels and dtype in fields"
                )
            self.pictures[name].append(picture)
        self.records.append(values)
        arrays = [*values.values(), *(picture.array for picture in pictures.values())]
        self.bytes += sum(np.asarray(value).nbytes for value in arrays)

    def _run(self, task: PixelTask | TableTask) -> Finished:
        task.earlier = self.existing.get(task.stamp)
        done = run_task(task, Watch())
        self.target.sync([done.file, *done.receipt.pixels.values()])
        return done

    def flush(self) -> None:
        if not self.records:
            return
        pack, extra, placements = str(self.target.path), {}, None
        facts = {}
        for name, plan in self.plans.items():
            sizes = layout.stored_sizes(self.pictures[name], plan, Limits().pixels)
            facts[name] = PixelFacts(plan, sizes)
            self.sizes[name].append(sizes)
        fields = layout.pack_fields(facts, self.schema.fields)
        if self.plans:
            done = self._run(PixelTask(pack, self.plans, self.pictures, skip=False))
            self.written.append(done)
            self.findings.merge(
                done.receipt.findings, range(self.start, self.start + done.receipt.rows)
            )
            for name, member in layout.scaled_per_sample(self.plans).items():
                ends = receipts.read_ranges(self.target, [done], member).T.tolist()
                extra[f"{name}_min"], extra[f"{name}_max"] = ends
            self.grid = self.grid or str(layout.grid_of(facts))
        if layout.is_spatial(self.schema.fields, self.plans):
            placements = [
                place(p.size, self.plans[self.grid].resize) for p in self.pictures[self.grid]
            ]
            self._check_masks(fields)
        contents = xxhash.xxh3_128_hexdigest(pickle.dumps(self.records, 5))  # hashed, not stored
        task = TableTask(pack, fields, False, None, self.records, placements, extra, contents)
        self.tables.append(self._run(task))
        self.start += len(self.records)
        self.pictures, self.records, self.bytes = defaultdict(list), [], 0

    def _check_masks(self, fields: Mapping[str, Field]) -> None:
        for name in (name for name, field in fields.items() if field.kind == "instance_masks"):
            for record, picture in zip(self.records, self.pictures[self.grid], strict=True):
                if len(record[name]) and record[name].shape[1:] != picture.size:
                    raise PackError(f"{picture.name}: {name} and {self.grid} differ in size")

    def manifest(self, classes: Mapping[int, str]) -> Manifest:
        statistics = receipts.total_statistics(self.written)
        facts = {
            name: PixelFacts(
                plan.measured(statistics[name]), np.concatenate(self.sizes[name]), statistics[name]
            )
            for name, plan in self.plans.items()
        }
        fields = layout.pack_fields(facts, self.schema.settled(), self.grid)
        seen = {label for table in self.tables for label in table.receipt.class_counts}
        names = {label: str(label) for label in seen} | {int(k): str(v) for k, v in classes.items()}
        return receipts.gathered(
            fields, self.grid or None, dict(sorted(names.items())), {"source": {"type": "dataset"}},
            self.written, self.tables, self.findings, lambda row: f"sample {row}", pooled=False,
        )  # fmt: skip
