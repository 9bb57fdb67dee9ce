"""What a pack records of its recipe, and from that, why a build did what it did."""

from typing import Any

import msgspec

from packer.pipeline.assembly import Assembly
from packer.recipe.keys import Folder
from packer.sources import folder
from packer.sources.base import Context
from reader.format.manifest import Manifest

# Keys that say where things lie or how to run, and so stay out of the manifest.
_UNRECORDED = {
    "output",
    "limits",
    "annotations",
    "images",
    "panoptic",
    "root",
    "table",
    "files",
    "pattern",
}


def settings_of(context: Context) -> dict[str, Any]:
    settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(context.recipe))
    for group in (settings, settings["source"]):
        for key in _UNRECORDED & group.keys():
            del group[key]
    source = settings["source"]
    if isinstance(context.recipe.source, Folder) and source["labels"] not in (None, *folder.MODES):
        source["labels"] = "table"
    if "members" in source:
        source["members"] = list(source["members"])
    return settings | ({"like": context.like.pack_id} if context.like else {})


def reasons_for(previous: Manifest | None, manifest: Manifest, assembly: Assembly) -> list[str]:
    """Why this build did what it did."""
    made = assembly.made
    if previous is None:
        return ["went on from an unfinished build" if assembly.existing else "first build"]
    if previous.pack_id == manifest.pack_id:
        return [f"{made.total()} damaged or missing parts mended" if made else "nothing changed"]
    before, now = previous.settings, manifest.settings
    keys = [key for key in before | now if before.get(key) != now.get(key)]
    reasons = [f"settings changed: {', '.join(keys)}"] if keys else []
    if mended := made["pixels mended"] + made["tables mended"]:
        reasons.append(f"{mended} damaged parts mended")
    if made["pixels"]:
        reasons.append(f"new pictures or pixel settings in {made['pixels']} shard(s)")
    if made["tables"]:
        reasons.append(f"new annotations, labels or sizes in {made['tables']} shard(s)")
    return reasons or ["all shards were there already; only the manifest changed"]
