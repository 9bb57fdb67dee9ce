"""What a pack records of its recipe, and from that, why a build did what it did."""

import msgspec

from packer import text
from packer.pipeline.moved_labels import moves
from packer.pipeline.shard_maker import ShardMaker
from packer.recipe.key_types import PlainKeys
from packer.recipe.keys import FolderKeys, Recipe
from packer.sources.context import SourceContext
from packer.sources.labels.folder_labels import MODES
from reader.format.manifest import Manifest

ADDED = "added_columns"  # in the settings: the fields that `add_columns` has set
WRITTEN = "dataset"  # the source's type in the settings of `packer.write`

# Keys that say where things lie or how to run, and so stay out of the manifest.
_UNRECORDED = {
    "output", "limits", "annotations", "images", "panoptic", "root", "table", "files", "classes",
    "data", "names", "shards", "pattern",
}  # fmt: skip


def labels_table(recipe: Recipe) -> str | None:
    source = recipe.source
    return source.labels if isinstance(source, FolderKeys) and source.labels not in MODES else None


def settings_of(context: SourceContext) -> PlainKeys:
    recipe = msgspec.structs.replace(context.recipe, **context.resolved)
    settings: PlainKeys = msgspec.json.decode(msgspec.json.encode(recipe))
    for group in (settings, settings["source"]):
        for key in _UNRECORDED & group.keys():
            del group[key]
    source = settings["source"]
    if labels_table(context.recipe):
        source["labels"] = "table"
    if "members" in source:
        source["members"] = list(source["members"])
    if context.versions:
        settings["corrections"] = sorted(context.versions)
    return settings | ({"like": context.like.pack_id} if context.like else {})


def added_columns(manifest: Manifest | None) -> list[str]:
    return list(manifest.settings.get(ADDED, ())) if manifest else []


def reasons_for(previous: Manifest | None, manifest: Manifest, maker: ShardMaker) -> list[str]:
    """Why this build did what it did."""
    if previous is None:
        return ["went on from an unfinished build" if maker.existing else "first build"]
    if previous.pack_id == manifest.pack_id:
        made = maker.new.total() + maker.repaired.total()
        if added_columns(manifest):  # the tables without them are made again after packer clean
            made -= maker.new["tables"]
        return [f"{made} damaged or missing parts repaired" if made else "nothing changed"]
    before, now = dict(previous.settings), dict(manifest.settings)
    risen = set(now.pop("corrections", ())) - set(before.pop("corrections", ()))
    keys = [key for key in before | now if before.get(key) != now.get(key) and key != ADDED]
    reasons = [f"settings changed: {', '.join(keys)}"] if keys else []
    reasons += ["the added columns were dropped"] * (ADDED in before and ADDED not in now)
    reasons += [f"read with {version}, which the earlier pack was not" for version in sorted(risen)]
    for name, field in manifest.fields.items():
        if name in previous.fields and previous.fields[name].flip_order != field.flip_order:
            reasons.append(f"a mirror swaps other {name} than before")
    if moved := moves(previous.classes, manifest.classes):
        reasons.append(
            f"labels have moved ({text.some(moved, 3)}), so earlier models and packs that are like "
            "this one no longer agree with it"
        )
    if repaired := maker.repaired["pixels"] + maker.repaired["tables"]:
        reasons.append(f"{repaired} damaged parts repaired")
    elif maker.damaged:
        reasons.append(f"{maker.damaged:,} stored picture(s) failed their check")
    if count := maker.new["pixels"] - maker.rearranged:
        reasons.append(f"new pictures or pixel settings in {count} shard(s)")
    if maker.rearranged:
        reasons.append(f"stored pictures rearranged in {maker.rearranged} shard(s)")
    tables = [shard.table for shard in manifest.shards]
    if (count := maker.new["tables"]) and tables != [shard.table for shard in previous.shards]:
        reasons.append(f"new annotations, labels or sizes in {count} shard(s)")
    pairs = zip(previous.pool or previous.shards, manifest.pool or manifest.shards, strict=False)
    if count := sum(old.pixels == new.pixels and old.index != new.index for old, new in pairs):
        reasons.append(f"checksums added to {count} shard(s)")
    return reasons or ["all shards were there already; only the manifest changed"]
