"""Which of a field's keys suit volumes, and which suit nothing else."""

from msgspec import structs

from packer.planning.field_plan import FieldPlan
from packer.recipe.field_keys import FieldKeys
from reader.format.codecs import CODECS
from reader.format.manifest import Normalization


def check(settings: FieldKeys) -> None:
    storage, _ = settings.storage()
    if not settings.traits.takes_volumes:
        raise settings.error("kind", "a volume is an image or a mask; use kind: image")
    if settings.get("resize"):
        raise settings.error("resize", "volumes are not resized; set spacing, such as [3, 1, 1]")
    if not CODECS[storage].takes_volumes:
        raise settings.error("storage", f"{storage} holds no volumes; use tiles, or raw")
    if settings.given("channels"):
        problem = "a volume keeps the channels of its files; a list of patterns chooses files"
        raise settings.error("channels", problem)


def with_zscore(settings: FieldKeys, plan: FieldPlan, how: Normalization) -> FieldPlan:
    """With what its pixel tasks are to measure."""
    if not plan.volume:
        raise settings.error("normalize", "zscore is for volumes; use dataset or minmax")
    if not how.measured:
        return structs.replace(plan, zscore="volume", percentiles=how.percentiles or ())
    return structs.replace(plan, zscore="foreground") if plan.awaits_statistics else plan
