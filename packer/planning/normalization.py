"""From a recipe's `normalize` to the constants that the manifest holds."""

from typing import Final

import msgspec
import numpy as np

from packer.recipe.field_keys import FieldKeys
from packer.recipe.keys import MinMax, NormalizeKeys
from reader.format.manifest import Field, Normalization

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def choose_normalization(
    settings: FieldKeys, channels: int, depth: str | None, like: Field | None
) -> Normalization | None:
    theirs = like and like.normalize
    default = (
        _as_written(theirs) if like and theirs and like.kind == settings.specific.kind else None
    )
    wanted = settings.get("normalize", default, shared=settings.specific.kind == "image")
    divisor = float(np.iinfo(depth).max) if depth else 1.0
    if wanted is None or wanted in ("minmax", "log1p"):
        return wanted and Normalization(wanted)
    if wanted == "dataset":
        if theirs and theirs.measured and theirs.method == "standard":
            wanted = NormalizeKeys(mean=theirs.mean, std=theirs.std)
        elif like and like.statistics:
            mean, std = np.array([like.statistics.mean, like.statistics.std]) / divisor
            wanted = NormalizeKeys(mean=tuple(mean), std=tuple(np.where(std > 0, std, 1)))
        else:
            return Normalization("standard", divisor, (), (), measured=True)
        return msgspec.structs.replace(
            _standard(settings, wanted, channels, divisor), measured=True
        )
    if wanted == "unit":
        if not depth:
            problem = f"unit is for unsigned 8 and 16-bit pictures, which {settings.name} is not"
            raise settings.error("normalize", f"{problem}; use minmax or {{window: [low, high]}}")
        return Normalization("standard", divisor)
    if wanted == "imagenet":
        wanted = NormalizeKeys(mean=IMAGENET[0], std=IMAGENET[1])
    if wanted.zscore == "volume":
        return Normalization("zscore", percentiles=wanted.percentiles)
    if wanted.zscore:
        if wanted == default:
            return theirs or None
        return Normalization("zscore", 1.0, (), (), measured=True, percentiles=wanted.percentiles)
    if wanted.window:
        return Normalization("window", window=wanted.window)
    if wanted.minmax:
        member = wanted.minmax.source
        itself = member == settings.name
        return Normalization("minmax", to=wanted.minmax.to, range_from=None if itself else member)
    return _standard(settings, wanted, channels, divisor)


def _as_written(how: Normalization) -> object:
    """The recipe's `normalize` that gives these constants, with their pack as `like`."""
    if how.method == "standard":
        return "dataset" if how.measured else NormalizeKeys(mean=how.mean, std=how.std)
    if how.method == "zscore":
        over: Final = "foreground" if how.measured else "volume"
        return NormalizeKeys(zscore=over, percentiles=how.percentiles)
    if how.method == "window":
        return NormalizeKeys(window=how.window)
    return (
        NormalizeKeys(minmax=MinMax(how.range_from, how.to)) if how.method == "minmax" else "log1p"
    )


def _standard(
    settings: FieldKeys, wanted: NormalizeKeys, channels: int, divisor: float
) -> Normalization:
    mean, std = (tuple(np.ravel(np.array(v, float)).tolist()) for v in (wanted.mean, wanted.std))
    if not {len(mean), len(std)} <= {1, channels}:
        raise settings.error(
            "normalize",
            f"there are {len(mean)} means and {len(std)} stds, but {settings.name} has "
            f"{channels} channel(s); give one for each, or set channels",
        )
    if divisor > 1 and max(mean) > 1:
        raise settings.error(
            "normalize",
            f"pictures are scaled to 0..1 first, so the mean cannot be {max(mean):g}; "
            f"divide mean and std by {divisor:g}",
        )
    return Normalization("standard", divisor, mean, std)
