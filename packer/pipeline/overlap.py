"""How much of an earlier pack's data new data holds. Pictures count by their pixels, not names."""

import random
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from packer.output.shard_files import read_arrow, readable
from packer.pipeline.identities import comparable, image_fields
from packer.pipeline.provenance import added_columns
from packer.planning.field_plan import FieldPlan
from packer.runners.heartbeat import Heartbeat
from packer.runners.progress import MeteredRunner
from packer.sources.source import Source, SourcePicture
from packer.sources.volume import volumes_in
from packer.tasks.definitions import PixelTask
from reader.errors import PackError
from reader.format.geometry import GEOMETRY_FIELDS
from reader.store.store import Store

_PICTURES, _VOLUMES = 24, 3  # that are decoded of those with known names, and again of the others


class Overlap(NamedTuple):
    earlier: int
    new: int
    shared: float

    @property
    def most(self) -> bool:
        """Of the smaller side, since a data set may have grown or shrunk a lot."""
        return 2 * self.shared > min(self.earlier, self.new)

    @property
    def all(self) -> bool:
        return self.shared >= self.earlier


def overlap_of_packs(earlier: Store, new: Store) -> Overlap:
    keys: list[Sequence[Hashable]]
    if earlier.manifest.grid and new.manifest.grid:
        keys = [_source_hashes(store, _main_field(store)) for store in (earlier, new)]
    else:
        added = {*added_columns(earlier.manifest), *added_columns(new.manifest)}
        names = [name for name in earlier.fields if name in new.fields and name not in added]
        keys = [
            [hash(tuple(comparable(store, n, row) for n in names)) for row in range(len(store))]
            for store in map(readable, (earlier, new))
            if names
        ] or [[], []]
    return Overlap(len(keys[0]), len(keys[1]), (Counter(keys[0]) & Counter(keys[1])).total())


def overlap_of_shards(
    earlier: Store, source: Source, plans: dict[str, FieldPlan], cuts: Sequence[range]
) -> Overlap:
    """The least that it can be: the pictures of the shards that stay as they are."""
    shards = earlier.manifest.pool or earlier.manifest.shards
    stamps, shared = {shard.index.stamp for shard in shards if shard.index}, 0
    for cut in cuts:
        pictures = {name: all_[cut.start : cut.stop] for name, all_ in source.pictures.items()}
        shared += len(cut) * (PixelTask("", plans, pictures, False).stamp in stamps)
    return Overlap(sum(shard.rows for shard in shards), cuts[-1].stop, shared)


def overlap_of_pictures(
    earlier: Store, source: Source, plans: Mapping[str, FieldPlan], runner: MeteredRunner,
    trust_names: bool,
) -> Overlap:  # fmt: skip
    """An estimate from a few pictures, which are decoded: a pack knows no hashes of files.

    With `trust_names`, a picture with the name of an earlier one counts as that one.
    """
    field = _main_field(earlier)
    key = source.pixel_fields.get(field) or next(iter(source.pictures))
    pictures, names = source.pictures[key], _file_names(earlier, field)
    hashes, shared = set(_source_hashes(earlier, field)), 0.0
    for known in (True, False):
        group = [picture for picture in pictures if (picture.name in names) == known]
        if known and trust_names:
            shared += len(group)
        elif group:
            count = min(len(group), _VOLUMES if volumes_in(group) else _PICTURES)
            chosen = [group[n] for n in sorted(random.Random(0).sample(range(len(group)), count))]
            decode = partial(_decoded_hashes, plans[key].unnormalized())
            (found,) = runner.map("comparing", decode, [chosen], [count])
            shared += len(group) * sum(one in hashes for one in found) / count
    shards = earlier.manifest.pool or earlier.manifest.shards
    return Overlap(sum(shard.rows for shard in shards), len(pictures), shared)


def starts_with(
    earlier: Store, pictures: Mapping[str, SourcePicture], plans: Mapping[str, FieldPlan]
) -> bool:
    """Whether its first sample has these pictures, as far as its files are whole."""
    if pictures.keys() != earlier.manifest.stored_fields.keys():
        return False
    head = msgspec.structs.replace(earlier.manifest, shards=earlier.manifest.shards[:1])
    for name, picture in pictures.items():
        before = _source_hashes(Store(earlier.folder, head), name)[:1]
        now = _decoded_hashes(plans[name].unnormalized(), [picture], Heartbeat())
        if before and now and before != now:
            return False
    return True


def same_samples(earlier: Store, new: Store) -> bool:
    """No recipe could make a written pack again, so all but added and derived values count."""
    ignored = {*added_columns(earlier.manifest), *GEOMETRY_FIELDS}
    for name, field in (*earlier.fields.items(), *new.fields.items()):
        ignored.update(field.scaled_by(name))
    if earlier.fields.keys() - ignored != new.fields.keys() - ignored:
        return False
    if new.manifest.shards == earlier.manifest.shards:
        return True
    for name in new.fields.keys() - ignored:
        if new.fields[name].has_pixels != earlier.fields[name].has_pixels:
            return False
        if new.fields[name].has_pixels:
            same = _source_hashes(new, name) == _source_hashes(earlier, name)
        else:
            rows = range(len(new))
            same = all(comparable(new, name, n) == comparable(earlier, name, n) for n in rows)
        if not same:
            return False
    return True


def _main_field(store: Store) -> str:
    return next(iter(image_fields(store)), str(store.manifest.grid))


def _source_hashes(store: Store, field: str) -> list[int]:
    """Of the stored pictures whose index is whole. At a URL, it fetches no other file."""
    manifest, hashes = store.manifest, []
    for shard in manifest.pool or manifest.shards:
        with suppress(PackError):
            column = read_arrow(store.folder, shard.index)[f"{manifest.stored_as(field)}.source"]
            hashes += np.frombuffer(column.buffers()[1], np.uint64, len(column)).tolist()
    return hashes


def _file_names(store: Store, field: str) -> set[str]:
    for key in (f"{field}_path", "path", "key"):
        if key in store.fields and store.fields[key].kind == "text" and not store.fields[key].shape:
            return set(readable(store).column(key))
    return set()


def _decoded_hashes(
    plan: FieldPlan, pictures: list[SourcePicture], heartbeat: Heartbeat
) -> list[int]:
    from packer.tasks.prepared import Decoder  # a process that only plans loads no decoder

    hashes, decoder = [], Decoder(plan)
    for row, picture in enumerate(pictures):
        with suppress(PackError):  # the build itself says what is wrong with a file
            hashes.append(decoder(picture, partial(heartbeat.at, row)).source)
    return hashes
