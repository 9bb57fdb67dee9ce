"""Decides, from the recipe and the files' headers, what each pixel field will be."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.findings import Findings
from packer.planning import field_names, mask_classes, volume_keys
from packer.planning.channels import choose_channels
from packer.planning.field_plan import (
    EXTRA_CHANNELS,
    KITTI_STEPS,
    LUMA,
    MASK_PADDING,
    ROUNDING,
    Context,
    FieldPlan,
)
from packer.planning.file_checks import FileChecks
from packer.planning.normalization import choose_normalization
from packer.recipe.field_keys import FieldKeys
from packer.recipe.key_types import either
from packer.recipe.keys import FieldSettings, Pixels, ResizeKeys
from packer.sources.segmented import Segmented
from packer.sources.source import Source, SourcePicture
from packer.sources.volume import files_of, volumes_in
from reader.errors import PackError
from reader.format.codecs import CODECS
from reader.format.kinds import KINDS
from reader.format.manifest import Field, Manifest


def plan_fields(
    source: Source, shared: Pixels, of_fields: Mapping[str, FieldSettings], like: Manifest | None,
    findings: Findings,
) -> dict[str, FieldPlan]:  # fmt: skip
    for name in of_fields:
        if name not in source.pictures:
            names = list(source.pictures)
            advice = text.suggestion(name, names) or f"; there is {', '.join(names)}"
            raise RecipeError(f"there is no such pixel field{advice}", ["fields", name])
    theirs = like.stored_fields if like else {}
    if like and not theirs.keys() & source.pictures.keys():
        raise RecipeError(f"that pack has other pixel fields: {', '.join(theirs)}", ["like"])
    plans = {}
    for name, pictures in source.pictures.items():
        settings = of_fields.get(name, FieldSettings())
        plans[name] = plan_field(
            name, shared, settings, pictures, theirs.get(name), findings, source.pictures
        )
        FileChecks(FieldKeys(name, shared, settings), plans[name], findings).check(pictures)
    check_ranges(plans)
    return plans


def check_ranges(plans: Mapping[str, FieldPlan]) -> None:
    images = [name for name, plan in plans.items() if plan.kind == "image"]
    for plan in plans.values():
        if plan.zscore == "foreground" and len(images) == len(plans):
            problem = "zscore: foreground needs a member with kind: mask"
            raise RecipeError(
                f"{problem}, or a like pack with the same zscore and percentiles", ["normalize"]
            )
        if plan.normalize and plan.normalize.range_from not in (None, *images):
            problem = f"from names {plan.normalize.range_from!r}, which is no image field"
            raise RecipeError(f"{problem}; use one of {', '.join(images)}", ["normalize"])


def plan_field(
    name: str, shared: Pixels, specific: FieldSettings, pictures: Sequence[SourcePicture],
    like: Field | None, findings: Findings,
    fields: Mapping[str, Sequence[SourcePicture]] | None = None,
) -> FieldPlan:  # fmt: skip
    """`fields` has the pictures of this field and of those beside it."""
    settings, image = FieldKeys(name, shared, specific), specific.kind == "image"
    for key in (key for kind in KINDS.values() for key in kind.keys):
        if key not in settings.traits.keys and settings.given(key):
            kinds = [name for name, kind in KINDS.items() if key in kind.keys]
            raise settings.error(key, f"{key} goes with kind: {either(kinds)}")
    if specific.colors and len(specific.colors) != 2 and settings.given("threshold"):
        problem = "threshold tells two colors apart; list only those two, the background first"
        raise settings.error("threshold", problem)
    if volume := bool(volumes_in(pictures)):
        volume_keys.check(settings)
    if like and like.is_volume != volume:
        raise RecipeError(f"that pack holds {'pictures' if volume else 'volumes'}", ["like"])
    context = _context(settings, like)
    if not volume and (context.may_be_mistaken or specific.kind == "depth"):
        said = field_names.said_of(name, fields or {name: pictures})
        field_names.check_dense(settings, said, pictures[0].header, findings)
    channels, names, alpha = choose_channels(settings, pictures, like, findings)
    pictures = files_of(pictures)
    dtype, depth = _dtype(settings, pictures, names, like, volume, findings)
    resize, (storage, quality) = settings.get("resize"), _storage(settings, dtype, channels)
    if (reason := settings.traits.never_normalized) and settings.get("normalize", shared=False):
        raise settings.error("normalize", f"{reason} and is never normalized")
    normalize = choose_normalization(settings, channels, depth, like)
    if like and like.normalize != normalize:
        findings.add("like_differs", name)
    # The source has given such segments their classes, and has cut fractions at the threshold.
    segmented = [picture for picture in pictures if isinstance(picture, Segmented)]
    by_name = any(picture.by_name for picture in segmented)
    fractional = any(picture.least for picture in segmented)
    padding, asked = settings.get("padding", -1024.0), settings.given("padding")
    plan = FieldPlan(
        specific.kind,
        channels,
        names,
        dtype,
        depth,
        ResizeKeys(size=resize) if isinstance(resize, tuple) else resize,
        storage,
        quality,
        normalize,
        settings.get("nonfinite", "keep" if settings.traits.dense else "error"),
        None if padding == "keep" else padding,
        tuple(sorted(specific.map.items())),
        alpha,
        None if fractional else settings.get("threshold"),
        pads_ct_only=not asked and any(picture.header.padded for picture in pictures),
        pads_nodata=asked
        and padding != "keep"
        and any(p.header.nodata is not None for p in pictures),
        colours=mask_classes.colours_of(name, specific),
        classes=(0,) if by_name else tuple(mask_classes.names_of(specific)),
        by_name=by_name,
        volume=volume,
        fill=padding if volume and image and asked and padding != "keep" else None,
        steps=_steps(settings, pictures, findings),
        all_valid=bool(specific.all_valid),
        context=context,
    )
    if normalize and normalize.method == "zscore":
        plan = volume_keys.with_zscore(settings, plan, normalize)
    return msgspec.structs.replace(plan, conversions=_conversions(settings, plan, pictures))


def _context(settings: FieldKeys, like: Field | None) -> Context:
    specific, seen = settings.specific, like and like.kind == "mask" and like.statistics
    ignored = seen and seen.max == MASK_PADDING and not seen.only_0_and(MASK_PADDING)
    spoken_of = {*specific.map, *specific.map.values(), *mask_classes.names_of(specific)}
    return Context(
        may_be_mistaken=settings.may_be_mistaken and not like,
        channels_given=specific.channels is not UNSET,
        knows_255=bool(ignored) or MASK_PADDING in spoken_of,
    )


def _steps(
    settings: FieldKeys, pictures: Sequence[SourcePicture], findings: Findings
) -> float | None:
    name, steps = settings.name, settings.get("steps_per_pixel")
    if settings.traits.follows != "vectors":
        return None if steps == 1 else steps
    coded = [picture for picture in pictures if field_names.is_coded_flow(picture.header)]
    others = [picture.name for picture in coded if not field_names.in_kitti_layout(picture)]
    if others and not steps:
        findings.add("flow_steps_unknown", f"{name}: {others[0]}", words={"field": name})
    return steps if coded and steps != KITTI_STEPS else None


def _storage(settings: FieldKeys, dtype: str, channels: int) -> tuple[str, int | None]:
    """With its quality. Only images follow the recipe's `storage` into a lossy one."""
    (storage, quality), kind = settings.storage(), settings.specific.kind
    codec = CODECS[storage]
    if kind != "image" and not codec.lossless:
        if settings.specific.storage is not UNSET:
            exact = either([name for name, other in CODECS.items() if other.lossless])
            raise settings.error("storage", f"a {kind} is stored exactly: use {exact}")
        return "zstd" if codec.encoded else "raw", None
    if needed := codec.needs(dtype, channels):
        has = f"{settings.name} has {channels} channels of {dtype}"
        raise settings.error("storage", f"{storage} holds {needed}, but {has}; use zstd, or raw")
    return storage, quality


def _conversions(
    settings: FieldKeys, plan: FieldPlan, pictures: Sequence[SourcePicture]
) -> tuple[str, ...]:
    headers, mask = [picture.header for picture in pictures], plan.kind == "mask"
    counts = {header.channels for header in headers} - {0, 1, 3}
    floats = any("float" in header.dtype for header in headers)
    if plan.traits.dense or plan.volume:
        return ()
    extra = counts if mask else counts & {2, 4} and not settings.given("channels")
    rounds = not mask and floats and "int" in plan.dtype
    gray = settings.specific.channels == "gray" and plan.threshold is not None and not plan.colours
    luma = gray and any(header.channels == 3 and not header.colours for header in headers)
    return (EXTRA_CHANNELS,) * bool(extra) + (ROUNDING,) * rounds + (LUMA,) * luma


def _dtype(
    settings: FieldKeys, pictures: Sequence[SourcePicture], names: tuple[str, ...],
    like: Field | None, volume: bool, findings: Findings,
) -> tuple[str, str | None]:  # fmt: skip
    kind = settings.specific.kind
    example: dict[str, SourcePicture] = {}
    for picture in pictures:
        for stored in [(picture.header.named or {})[name] for name in names] or [
            picture.header.dtype
        ]:
            example.setdefault(stored, picture)
    given = settings.get("dtype", like and like.dtype, shared=kind == "image")
    if settings.traits.follows:
        if "int" in (given or ""):
            raise settings.error("dtype", f"a {kind} holds floats, since a resize scales it")
        return given or "float32", None
    if kind == "mask":
        if given and "float" in given:
            raise settings.error("dtype", "a mask holds whole numbers")
        small = volume and all(picture.header.fits_uint8 for picture in pictures)
        if small or (settings.given("threshold") and not pictures[0].header.segmentation):
            example = {}
        types = ["int32" if "float" in found else found for found in example]
        largest = max(255, len(settings.specific.colors or ()))
        types += [
            np.min_scalar_type(new).name for new in (largest, *settings.specific.map.values())
        ]
        common = np.result_type(*types).name
        return given or ("int64" if common in ("float64", "uint64") else common), None
    measured = any(picture.header.measured for picture in pictures)
    floats = [found for found in example if "float" in found]
    if floats and len(floats) < len(example) and not all(map(_is_scan, pictures)):
        whole = next(found for found in example if found not in floats)
        if not given:
            raise PackError(
                f"{example[whole].location} holds {whole} and {example[floats[0]].location} "
                f"holds {floats[0]}; set dtype (such as float32) to store integers and floats "
                "together"
            )
        findings.add("dtype_mixed", example[whole].name)
    dtype = given or np.result_type(*example).name
    if measured or settings.traits.dense or not example.keys() <= {"uint8", "uint16"}:
        return dtype, None
    depth = dtype if dtype in ("uint8", "uint16") else np.result_type(*example).name
    if depth == "uint16" and "uint8" in example and settings.get("dtype") != "uint16":
        for picture in (p for p in pictures if p.header.dtype == "uint8"):
            findings.add("dtype_widened", picture.name)
    return dtype, depth


def _is_scan(picture: SourcePicture) -> bool:
    """Its dtype was chosen by its values, so float32 beside int16 is no mix of two meanings."""
    return picture.header.measured and picture.header.format != "exr"
