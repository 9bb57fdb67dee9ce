"""From a recipe's `normalize` to the constants that the manifest holds."""

from typing import Final

import msgspec
import numpy as np

from packer.recipe.field_keys import FieldKeys
from reader.format.manifest import Field, Normalization
from reader.format.normalize_keys import IMAGENET as IMAGENET
from reader.format.normalize_keys import MinMax, NormalizeKeys, fixed_normalization


def choose_normalization(
    settings: FieldKeys, channels: int, depth: str | None, like: Field | None
) -> Normalization | None:
    theirs = like and like.normalize
    default = (
        _as_written(theirs) if like and theirs and like.kind == settings.specific.kind else None
    )
    wanted = settings.get("normalize", default, shared=settings.specific.kind == "image")
    divisor = float(np.iinfo(depth).max) if depth else 1.0
    if wanted is None or wanted == "minmax":
        return wanted and Normalization(wanted)
    if measured := wanted == "dataset":
        if theirs and theirs.measured and theirs.method == "standard":
            wanted = NormalizeKeys(mean=theirs.mean, std=theirs.std)
        elif like and like.statistics:
            mean, std = np.array([like.statistics.mean, like.statistics.std]) / divisor
            wanted = NormalizeKeys(mean=tuple(mean), std=tuple(np.where(std > 0, std, 1)))
        else:
            return Normalization("standard", divisor, (), (), measured=True)
    try:
        fixed = fixed_normalization(wanted, settings.name, channels, divisor)
    except ValueError as error:
        raise settings.error("normalize", str(error)) from None
    if fixed:
        return msgspec.structs.replace(fixed, measured=measured)
    if wanted.zscore == "volume":
        return Normalization("zscore", percentiles=wanted.percentiles)
    if wanted.zscore:
        if wanted == default:
            return theirs or None
        return Normalization("zscore", 1.0, (), (), measured=True, percentiles=wanted.percentiles)
    member = wanted.minmax.source
    itself = member == settings.name
    return Normalization("minmax", to=wanted.minmax.to, range_from=None if itself else member)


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
