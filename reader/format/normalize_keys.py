"""The forms of `normalize`, for a recipe or a `Dataset`, and the fixed ones' constants."""

from typing import Annotated, Literal

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field

from reader.format.manifest import Normalization

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Finite = Annotated[float, Meta(ge=-3e38, le=3e38)]
Spread = Annotated[float, Meta(ge=1e-30, le=3e38)]
Percentile = Annotated[float, Meta(ge=0, le=100)]


def hint(text: str) -> Meta:
    return Meta(description=text)


class MinMax(Struct, frozen=True, forbid_unknown_fields=True):
    source: Annotated[str | None, hint("the member whose range scales all")] = field(
        default=None, name="from"
    )
    to: Annotated[tuple[Finite, Finite], hint("[low, high], such as [0, 1]")] = (0.0, 1.0)

    def __post_init__(self) -> None:
        if self.to[0] == self.to[1]:
            raise ValueError("to needs two different numbers")


class NormalizeKeys(Struct, frozen=True, forbid_unknown_fields=True):
    mean: Annotated[Finite | tuple[Finite, ...] | None, hint("a number, or one per channel")] = None
    std: Annotated[
        Spread | tuple[Spread, ...] | None, hint("a number above 0, or one per channel")
    ] = None
    minmax: Annotated[MinMax | None, hint("{from: MEMBER, to: [0, 1]}")] = None
    window: Annotated[tuple[Finite, Finite] | None, hint("[low, high], such as [-160, 240]")] = None
    zscore: Annotated[
        Literal["volume", "foreground"] | UnsetType, hint("for volumes: volume or foreground")
    ] = UNSET
    percentiles: Annotated[
        tuple[Percentile, Percentile] | UnsetType, hint("[low, high], such as [0.5, 99.5]")
    ] = UNSET

    def __post_init__(self) -> None:
        if (self.mean is None) != (self.std is None):
            raise ValueError("mean and std go together")
        if [self.mean, self.minmax, self.window, self.zscore or None].count(None) != 3:
            raise ValueError("give exactly one of mean with std, minmax, window and zscore")
        if self.percentiles and not (self.zscore and self.percentiles[0] < self.percentiles[1]):
            raise ValueError("percentiles goes with zscore, and is [low, high], low below high")
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("window is [low, high], with low below high")


NormalizeForm = Literal["unit", "imagenet", "dataset", "minmax", "log1p"] | NormalizeKeys


def fixed_normalization(
    form: NormalizeForm, name: str, channels: int, divisor: float
) -> Normalization | None:
    """None for a form that measures the pictures. `divisor` is 1 unless they are 8 or 16-bit."""
    if form == "log1p":
        return Normalization("log1p")
    if form == "unit":
        if divisor == 1:
            problem = f"unit is for unsigned 8 and 16-bit pictures, which {name} is not"
            raise ValueError(f"{problem}; use minmax or {{window: [low, high]}}")
        return Normalization("standard", divisor)
    if form == "imagenet":
        form = NormalizeKeys(mean=IMAGENET[0], std=IMAGENET[1])
    if isinstance(form, str) or form.minmax or form.zscore:
        return None
    if form.window:
        return Normalization("window", window=form.window)
    mean, std = (tuple(np.ravel(np.array(v, float)).tolist()) for v in (form.mean, form.std))
    if not {len(mean), len(std)} <= {1, channels}:
        raise ValueError(
            f"there are {len(mean)} means and {len(std)} stds, but {name} has "
            f"{channels} channel(s); give one for each, or set channels"
        )
    if divisor > 1 and max(mean) > 1:
        raise ValueError(
            f"pictures are scaled to 0..1 first, so the mean cannot be {max(mean):g}; "
            f"divide mean and std by {divisor:g}"
        )
    return Normalization("standard", divisor, mean, std)
