"""The normalizations that a `Dataset` gives its images in place of the pack's."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from reader.augment.step import full_range
from reader.conversion import Scale
from reader.format.manifest import Field, Manifest, Normalization
from reader.format.normalize_keys import IMAGENET, NormalizeForm, fixed_normalization

NormalizeArgument = bool | str | Mapping[str, Any]
_FORMS = (
    'True, False, "unit", "imagenet", "log1p", {"mean": m, "std": s} or {"window": [low, high]}'
)


def chosen_normalizations(
    fields: Mapping[str, Field], normalize: NormalizeArgument, scale: Scale | None
) -> dict[str, Normalization]:
    """By the argument `normalize`, or by the `scale` that a pipeline ends with."""
    images = {name: field for name, field in fields.items() if field.kind == "image"}
    if scale and normalize is not True and (scale.floats or normalize is not False):
        raise ValueError(
            f"the pipeline's {scale.step} decides the scale of the images, and so does "
            f"normalize={normalize!r}; leave out one of them"
        )
    if scale and scale.floats:
        return {name: _of_scale(scale, field) for name, field in images.items()}
    if isinstance(normalize, bool):
        return {}
    form = _parsed(normalize)
    return {name: _of_form(form, name, field) for name, field in images.items()}


def renormalized(manifest: Manifest, normalizations: Mapping[str, Normalization]) -> Manifest:
    replace, fields = msgspec.structs.replace, manifest.fields
    changed = {name: replace(fields[name], normalize=how) for name, how in normalizations.items()}
    return replace(manifest, fields=fields | changed) if changed else manifest


def as_gray(field: Field) -> Field:
    """After `Grayscale`. Constants that differ between the channels keep all three."""
    replace, how = msgspec.structs.replace, field.normalize
    if how and (len({*how.mean}), len({*how.std})) != (1, 1):
        return field
    how = how and replace(how, mean=how.mean[:1], std=how.std[:1])
    return replace(field, shape=(*field.sides, 1), normalize=how, channel_names=())


def _of_scale(scale: Scale, field: Field) -> Normalization:
    white = full_range(field) or 1.0
    mean, std = (tuple(value / white for value in values) for values in (scale.mean, scale.std))
    return Normalization("standard", white, mean, std)


def _parsed(given: object) -> Any:
    if not isinstance(given, str | Mapping):
        raise TypeError(f"normalize is {_FORMS}; got {given!r}")
    try:
        plain = msgspec.to_builtins(given, enc_hook=lambda array: np.asarray(array).tolist())
        return msgspec.convert(plain, NormalizeForm)
    except msgspec.ValidationError as error:
        raise ValueError(f"normalize is {_FORMS}; got {given!r} ({error})") from None


def _of_form(form: NormalizeForm, name: str, field: Field) -> Normalization:
    stored, seen = field.normalize, field.statistics
    divisor = 1.0 if field.display == "ct" else full_range(field) or 1.0
    divisor = stored.divisor if stored and stored.method == "standard" else divisor
    try:
        how = fixed_normalization(form, name, field.channels, divisor)
    except ValueError as error:
        raise ValueError(f"normalize: {error}") from None
    if not how:
        raise ValueError(
            "normalize: minmax, zscore and dataset are measured by the build, so they go in the "
            f"recipe; here it is {_FORMS}"
        )
    if seen and how.mean == IMAGENET[0] and max(seen.max, -seen.min) > 1.5 * divisor:
        raise ValueError(
            f"normalize: ImageNet's constants suit values up to {divisor:g}, but {name!r} goes "
            f"from {seen.min:g} to {seen.max:g}; give a mean and a std in those units"
        )
    if seen and how.method == "log1p" and seen.min <= -1:
        raise ValueError(f"normalize: {name!r} goes down to {seen.min:g}, which has no log1p")
    return msgspec.structs.replace(how, divisor=divisor)  # it tells a float field's white
