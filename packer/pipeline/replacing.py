"""Without `overwrite`, a pack is replaced only by a new version of itself.

Its record of what made it tells where it can. Where that is gone, or names paths that have moved,
the samples tell. `recipe_target.py` applies these checks to a build.
"""

from collections.abc import Mapping

from packer import text
from packer.errors import Occupied
from packer.output.maker import PackMaker
from packer.pipeline.overlap import overlap_of_packs, starts_with
from packer.pipeline.provenance import WRITTEN, added_columns
from packer.planning.field_plan import FieldPlan
from packer.recipe.key_types import PlainKeys
from packer.sources.source import SourcePicture
from packer.text import counted
from reader.errors import PackError
from reader.format.manifest import version_name
from reader.store.store import Store


def source_type(settings: PlainKeys) -> object:
    return settings.get("source", {}).get("type")


def check_type(earlier: Store, wanted: object) -> None:
    if (found := source_type(earlier.manifest.settings)) != wanted:
        maker = "packer.write" if found == WRITTEN else f"a recipe of type {found}"
        raise Occupied(earlier.path, f"holds a pack that {maker} made")


def other_samples(earlier: Store) -> Occupied:
    samples = counted(len(earlier), "sample")
    return Occupied(earlier.path, f"holds a pack of other data, with {samples}")


def check_written(
    earlier: Store, samples: int, first: Mapping[str, SourcePicture], plans: Mapping[str, FieldPlan]
) -> None:
    """What `packer.write` can tell from the number of samples and the first one's pictures."""
    check_type(earlier, WRITTEN)
    if samples != len(earlier) or not starts_with(earlier, first, plans):
        raise other_samples(earlier)


def check_derived(earlier: Store, source: Store, columns: list[str], by_another: bool) -> None:
    """For a copy of `source` with these added columns. See `names_another` for `by_another`."""
    if lost := [name for name in added_columns(earlier.manifest) if name not in columns]:
        raise Occupied(earlier.path, f"holds added columns that would be lost: {text.some(lost)}")
    if has_version(source, earlier.manifest.pack_id):
        return
    check_type(earlier, source_type(source.manifest.settings))
    if by_another:
        raise Occupied(earlier.path, f"holds a pack that was not made from {source.path}")
    if not overlap_of_packs(earlier, source).most:
        raise other_samples(earlier)


def names_another(recorded: PackMaker | None, maker: PackMaker) -> bool:
    """Whether another command made the pack, or this one from another pack that is still there."""
    if recorded is None:
        return False
    moved_along = recorded.source.same_as(maker.source)
    rival = recorded.source.stand_beside(maker.source) and not moved_along
    return recorded.command != maker.command or rival


def has_version(store: Store, pack_id: str) -> bool:
    try:
        return store.manifest.pack_id == pack_id or bool(store.folder.read(version_name(pack_id)))
    except (OSError, PackError):
        return False
