"""`packer.write`: packs any map-style dataset of dicts, reading each sample once."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from packer.errors import RecipeError
from packer.finding_codes.rebuilds import OF_ONE_BUILD
from packer.findings import Findings
from packer.output.folder import Output, explained
from packer.output.maker import PackMaker
from packer.pipeline.carrying import with_earlier_columns
from packer.pipeline.driver import Driver
from packer.pipeline.overlap import same_samples
from packer.pipeline.provenance import WRITTEN
from packer.pipeline.repacking import Repacked, repacked
from packer.pipeline.replacing import check_written, other_samples
from packer.pipeline.sample_fields import SampleFields
from packer.pipeline.sample_values import PlacedSample
from packer.pipeline.shard_maker import ShardMaker
from packer.planning import layout, sharding
from packer.planning.file_checks import FileChecks
from packer.planning.mask_classes import pack_classes
from packer.planning.planner import check_ranges, plan_field
from packer.recipe.conversion import convert, plain
from packer.recipe.field_keys import FieldKeys
from packer.recipe.keys import FieldSettings, Limits, Pixels
from packer.recipe.origin import RecipeOrigin
from packer.runners.pool import InProcess
from packer.runners.progress import MeteredRunner, meter
from packer.sources.source import Source, SourcePicture
from packer.stops import Stops
from packer.tasks.definitions import PLACED
from reader.arguments import check_dataset
from reader.errors import PackError
from reader.format.manifest import Manifest
from reader.sizes import parse_size

_SHARD_SIZE = 128 << 20
_MOST_ROWS = 1 << 16
_SETTINGS = {"source": {"type": WRITTEN}}


def write(
    dataset: Any,
    output: str | os.PathLike[str],
    *,
    fields: Mapping[str, Mapping[str, Any]] | None = None,
    classes: Mapping[int, str] | Sequence[str] | None = None,
    shard_size: int | str | None = None,
    progress: bool = False,
    accept: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Pack a map-style `dataset` of dicts into the folder `output`, a shard at a time.

    Numbers, text, arrays and tensors come back as they went in. PIL images become image fields. A
    `reader.Dataset` or `reader.Pack`, or a part of one, keeps its kinds and class names.

    `fields` declares kinds and takes a recipe's keys for pixel fields, as in {"image": {"kind":
    "image", "resize": [224, 224]}, "mask": {"kind": "mask"}}. The kinds are image, mask, flow,
    depth, disparity, boxes, keypoints, instance_masks, label, text and array. `classes` names the
    labels, as a list or a dict. `shard_size`, such as "512MB", bounds what is held in memory, and
    `progress` shows a bar. `accept` lists the codes of findings that are not to stop it.
    `overwrite` replaces a pack of other samples, and drops its added columns.

    Returns `output`, `pack_id`, `samples`, `shards`, `bytes` and `findings`.
    """
    check_dataset("packer.write", dataset)
    if not len(dataset):
        raise PackError("the dataset is empty")
    if old := repacked(dataset, fields or {}, classes is not None):
        dataset, fields, classes = old, old.fields, old.classes if classes is None else classes
    first = dataset[0]
    if not isinstance(first, Mapping) or not first:
        raise PackError(f"packer.write needs samples that are dicts, not {type(first).__name__}")
    named = classes if isinstance(classes, Mapping) else dict(enumerate(classes or []))
    limit, folder = parse_size(shard_size) or _SHARD_SIZE, Output(output)
    with RecipeOrigin("packer.write").errors_located(), explained(folder.path), folder.claimed():
        stops = Stops(accept, in_python=True)
        schema, findings = SampleFields(first, fields or {}), Findings()
        checks = _planned(schema, first, findings, old)
        plans = {name: check.plan for name, check in checks.items()}
        if earlier := None if overwrite else folder.earlier():
            check_written(earlier, len(dataset), schema.split(first, 0)[0], plans)
        named = pack_classes(
            dict(named), {name: c.keys.specific for name, c in checks.items()}, None
        )
        maker = ShardMaker(folder, MeteredRunner(InProcess(), visible=False))
        driver = Driver(maker, plans, findings, skip=False)
        vectors = old and schema.declared.get("label", {}).get("kind") == "array"
        shard = _PendingShard(schema, checks, named if vectors else {})
        with meter("writing", len(dataset), progress) as show:
            for index in range(len(dataset)):
                shard.add(_sample(dataset, index) if index else first, index)
                if shard.bytes >= limit or len(shard.records) == _MOST_ROWS:
                    stops.check(findings.listed("sample {}".format))
                    shard.flush(driver)
                show(index + 1)
        shard.flush(driver)
        labelled = any(field.kind == "label" for field in schema.fields.values())
        names = {label: str(label) for label in driver.class_counts if labelled}
        names |= {int(label): str(name) for label, name in named.items()}
        manifest = driver.manifest(
            schema.settled(), dict(sorted(names.items())), _SETTINGS, "sample {}".format
        )
        if old:
            manifest = msgspec.structs.replace(manifest, fields=old.described(manifest.fields))
        if earlier and not same_samples(earlier, folder.unpublished(manifest)):
            raise other_samples(earlier)
        manifest = msgspec.structs.replace(manifest, findings=stops.check(manifest.findings))
        manifest = with_earlier_columns(earlier, manifest, folder, same_order=True)
        kept = [one for one in stops.check(manifest.findings) if one.code not in OF_ONE_BUILD]
        manifest = msgspec.structs.replace(manifest, findings=kept)
        folder.record(PackMaker("write"))
        return summary_of(folder, driver.publish(manifest))


def summary_of(folder: Output, manifest: Manifest) -> dict[str, Any]:
    return {
        "output": str(folder.path),
        "pack_id": manifest.pack_id,
        "findings": msgspec.to_builtins(manifest.findings),
        "samples": manifest.samples,
        "shards": len(manifest.shards),
        "bytes": manifest.bytes,
    }


def _sample(dataset: Any, index: int) -> Any:
    try:
        return dataset[index]
    except Exception as error:
        raise PackError(f"the dataset failed at sample {index}: {error!r}") from error


def _planned(
    schema: SampleFields, first: Mapping[str, Any], findings: Findings, old: Repacked | None
) -> dict[str, FileChecks]:
    """What each pixel field will be, going by the first sample, and its checks."""
    pictures, values = schema.split(first, 0)
    schema.check_undeclared(pictures, values, findings)
    plans, checks = {}, {}
    for name, picture in pictures.items():
        settings = convert(plain(schema.declared.get(name, {})), FieldSettings, ("fields", name))
        rgba = getattr(first[name], "mode", None) == "RGBA"
        shared = Pixels(channels="rgba") if rgba else Pixels()
        plans[name] = plan_field(name, shared, settings, [picture], None, findings)
        plans[name] = old.plan(name, plans[name]) if old else plans[name]
        checks[name] = FileChecks(FieldKeys(name, shared, settings), plans[name], findings)
        if plans[name].needs_measuring_first:
            raise RecipeError("normalize: dataset needs storage: raw here", ["fields", name])
    check_ranges(plans)
    return checks


class _PendingShard:
    """The samples that have been read and not yet written."""

    def __init__(
        self, schema: SampleFields, checks: dict[str, FileChecks], classes: dict[int, str]
    ) -> None:
        """`classes` are those of a label that is a vector, which the driver then counts."""
        self._schema, self._checks, self._classes = schema, checks, classes
        self._plans = {name: check.plan for name, check in checks.items()}
        self._pictures: dict[str, list[SourcePicture]] = {name: [] for name in checks}
        self.records: list[dict[str, Any]] = []
        self.bytes = 0

    def add(self, sample: Any, index: int) -> None:
        pictures, values = self._schema.split(sample, index)
        for name, picture in pictures.items():
            header, plan = picture.header, self._plans[name]
            given = self._schema.declared.get(name, {})
            converted = given.get("channels") in ("gray", "rgb", "rgba", "alpha")
            rgba = self._checks[name].keys.get("channels") == "rgba"
            fitting = (1, 3, 4) if rgba else (1, 3) if plan.channels == 3 else ()
            fitting = () if plan.volume else fitting
            unlike = header.channels not in (plan.channels - plan.alpha, *fitting)
            other = header.dtype != plan.dtype and "dtype" not in given
            if plan.kind == "image" and ((unlike and not converted) or other):
                raise PackError(
                    f"sample {index}: {name} has {header.channels} channel(s) of {header.dtype}, "
                    "unlike sample 0; declare its channels and dtype in fields"
                )
            self._checks[name].check([picture])
            self._pictures[name].append(picture)
        placed = isinstance(sample, PlacedSample) and sample.geometry
        self.records.append(values | {PLACED: placed} if placed else values)
        arrays = [*values.values(), *(picture.content for picture in pictures.values())]
        self.bytes += sum(np.asarray(value).nbytes for value in arrays)

    def flush(self, driver: Driver) -> None:
        if not self.records:
            return
        sizes = {
            name: sharding.stored_sizes(self._pictures[name], plan, Limits().pixels)
            for name, plan in self._plans.items()
        }
        if grid := driver.grid or layout.grid_of(sizes):
            self._check_masks(grid)
        source = Source(self._pictures, self._schema.fields, self.records, classes=self._classes)
        driver.add(source, sizes, [range(len(self.records))])
        self._pictures, self.records, self.bytes = {name: [] for name in self._plans}, [], 0

    def _check_masks(self, grid: str) -> None:
        for name in (n for n, f in self._schema.fields.items() if f.kind == "instance_masks"):
            for record, picture in zip(self.records, self._pictures[grid], strict=True):
                if len(record[name]) and record[name].shape[1:] != picture.size:
                    raise PackError(f"{picture.name}: {name} and {grid} differ in size")
