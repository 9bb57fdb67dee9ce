"""The pack that a recipe is built onto, and whether that is this recipe's. See `replacing.py`."""

from collections.abc import Sequence
from typing import Literal

from packer import text
from packer.errors import Occupied
from packer.output.folder import Output
from packer.output.maker import PackMaker, Places
from packer.pipeline.moved_labels import moved_labels
from packer.pipeline.overlap import Overlap, overlap_of_pictures, overlap_of_shards
from packer.pipeline.provenance import ADDED, WRITTEN, labels_table, settings_of
from packer.pipeline.replacing import check_type, other_samples, source_type
from packer.planning.field_plan import FieldPlan
from packer.recipe.key_types import PlainKeys
from packer.runners.progress import MeteredRunner
from packer.sources.context import SourceContext
from packer.sources.source import Source
from packer.stamps import stamp_of
from reader.format.manifest import Finding
from reader.store.store import Store

_PATHS = ("root", "annotations", "images", "panoptic", "data", "table", "shards")
_CHOICES = ("pattern", "split", "members", "files", "where")


class RecipeTarget:
    """Raises `Occupied` at once where the source need not be read to know."""

    def __init__(self, output: Output, earlier: Store | None, context: SourceContext) -> None:
        """`earlier` is None if there is none, or if it is to be overwritten."""
        self.output, self.earlier, self._context = output, earlier, context
        self._settings, self._recorded = settings_of(context), output.maker()
        self.maker = self._maker()
        # How many of the earlier samples must still be found among the new ones
        self.in_doubt = None if earlier is None else self._doubt(earlier)

    def _maker(self) -> PackMaker:
        recipe, origin, pack = self._context.recipe, self._context.origin, self.output.path
        paths = [getattr(recipe.source, key, None) for key in _PATHS] + [labels_table(recipe)]
        choices = {key: getattr(recipe.source, key, None) for key in _CHOICES}
        if isinstance(choices["files"], str):
            paths.append(choices.pop("files"))
        written = [one for key in paths if key for one in text.as_list(key)]
        return PackMaker(
            "build",
            Places.of([origin.file] if origin.file else [], pack),
            Places.of(map(origin.path, written), pack),
            stamp_of(ascii({key: value for key, value in choices.items() if value})),
        )

    def _doubt(self, earlier: Store) -> Literal["most", "all"] | None:
        recorded, maker, before = self._recorded, self.maker, earlier.manifest.settings
        if recorded and recorded.recipe.same_as(maker.recipe) and source_type(before) != WRITTEN:
            return None
        check_type(earlier, source_type(self._settings))
        if not recorded or recorded.command != "build":
            return "most"
        same_paths = recorded.source.same_as(maker.source)
        same_choice = recorded.choice == maker.choice
        alike = same_paths and same_choice and _keys(before) == _keys(self._settings)
        if recorded.recipe.stand_beside(maker.recipe) and not alike:
            raise Occupied(earlier.path, f"holds the pack of another recipe, {recorded.recipe}")
        if same_paths and same_choice:
            return None
        if recorded.recipe and maker.recipe:  # it was moved, renamed or cloned
            return "most"
        if not same_paths and recorded.source.stand_beside(maker.source):
            raise Occupied(earlier.path, f"holds a pack of other data, from {recorded.source}")
        return "most" if same_choice else "all"

    def check_samples(
        self, source: Source, plans: dict[str, FieldPlan], cuts: Sequence[range],
        runner: MeteredRunner,
    ) -> None:  # fmt: skip
        def enough(overlap: Overlap) -> bool:
            return overlap.most if self.in_doubt == "most" else overlap.all

        earlier = self.earlier if self.in_doubt else None
        if earlier and not enough(overlap_of_shards(earlier, source, plans, cuts)):
            # A pack that is named after the recipe is its own, even if every file was edited.
            named = not self._recorded and self.output.path == self._context.origin.default_output
            if not enough(overlap_of_pictures(earlier, source, plans, runner, trust_names=named)):
                raise other_samples(earlier)
        self.in_doubt = None

    def moved_labels(self, classes: dict[int, str]) -> list[Finding]:
        if self.earlier is None:
            return []
        keys = self._settings["source"]
        return moved_labels(self.earlier.manifest, self._context.recipe, keys, classes)


def _keys(settings: PlainKeys) -> PlainKeys:
    return {key: value for key, value in settings.items() if key not in (ADDED, "corrections")}
