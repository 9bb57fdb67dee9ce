"""The recipe that packs an export again."""

import csv
import re
from pathlib import Path
from typing import Any, get_args

from ruamel.yaml import YAML

from packer.commands.export.files import new_text, safe
from packer.commands.look.inspection import grid_of
from packer.recipe.key_types import PixelType
from packer.sources.labels.naming import NO_VALUE, SCORE
from reader.format.manifest import Field
from reader.store.store import Store

# Stops that the pack was built in spite of, and that its exported files would cause again.
_LASTING = (
    "mask_blended", "mask_codes_differ", "mask_unnamed", "disparity_as_depth", "log_undefined",
)  # fmt: skip


def write(
    store: Store, root: Path, rows: list[list[str]], folders: dict[str, str],
    padded: list[int | None] | None,
) -> str:  # fmt: skip
    """`folders` are those of the pixel fields, and `rows` each sample's files in them."""
    source = _source(store, root, rows, folders, bool(store.first_of("boxes")))
    names = {name: safe(name) if "members" in source else "image" for name in folders}
    keys = {names[name]: _settings(store, store.fields[name]) for name in folders}
    for name in keys.keys() - {"image"}:  # so that no picture is suspected of being a mask
        keys[name].setdefault("kind", "image")
    if (mask := store.first_of("mask")) and store.manifest.classes and not store.first_of("label"):
        keys[names[mask]]["classes"] = dict(store.manifest.classes)
    resize = {"resize": {"size": padded, "fit": "pad"}} if padded else {}
    grid = _grid(store) if source["type"] == "volumes" else {}
    codes = [finding.code for finding in store.manifest.findings if finding.code in _LASTING]
    accept = {"accept": codes} if codes else {}
    with new_text(root / "recipe.yaml") as recipe:
        YAML(typ="rt").dump({"source": source, **resize, **grid, "fields": keys, **accept}, recipe)
    return str(root / "recipe.yaml")


def _grid(store: Store) -> dict[str, Any]:
    """The pack's own orientation and spacing, which its volumes have already."""
    settings = store.manifest.settings
    found = {grid_of(store, index).orientation for index in range(len(store))}
    orientation = found.pop() if found == {settings.get("orientation")} else "keep"
    spacing = {"spacing": list(settings["spacing"])} if settings.get("spacing") else {}
    return {"orientation": orientation} | spacing


def _source(
    store: Store, root: Path, rows: list[list[str]], folders: dict[str, str], coco: bool
) -> Any:
    def table(name: str, header: list[str], body: Any) -> str:
        with new_text(root / name) as file:
            csv.writer(file).writerows([header, *body])
        return name

    if store.manifest.pool:
        return {
            "type": "triplets",
            "root": "images",
            "table": table("triplets.csv", [*folders], rows),
        }
    volumes = store.fields[str(store.manifest.grid)].is_volume
    if volumes or len(folders) > 1:
        return {
            "type": "volumes" if volumes else "pairs",
            "members": {safe(name): folder for name, folder in folders.items()},
        }
    if coco:
        source = {"type": "coco", "annotations": "annotations.json", "images": "images"}
        order = store.fields[name].flip_order if (name := store.first_of("keypoints")) else ()
        pairs = [[one, other] for one, other in enumerate(order) if one < other]
        return source | ({"flip_pairs": pairs} if order else {})
    source = {"type": "folder", "root": "images", "labels": "none"}
    label = "label" if store.fields.get("label") == SCORE else store.first_of("label")
    if not label or store.fields[label].shape:
        return source
    numbers, classes = store.column(label).tolist(), store.manifest.classes
    # Names stand in the table only if no spreadsheet takes them for formulas, numbers or gaps.
    plain = all(re.fullmatch(r"[^\W\d](.*\S)?", name) for name in classes.values())
    named = plain and len(set(classes.values())) == len(classes) and classes.keys() >= {*numbers}
    named = named and not NO_VALUE & {name.lower() for name in classes.values()}
    body = ((row[0], classes[n] if named else n) for row, n in zip(rows, numbers, strict=True))
    source["labels"] = table("labels.csv", ["path", "label"], body)
    names = {number: classes.get(number, str(number)) for number in sorted({*classes, *numbers})}
    return source | ({"classes": names} if classes else {})


def _settings(store: Store, field: Field) -> dict[str, Any]:
    keys: dict[str, Any] = {} if field.kind == "image" else {"kind": field.kind}
    measures = field.is_volume or field.traits.dense
    if measures and field.dtype in get_args(PixelType):  # else their files' values would choose
        keys["dtype"] = field.dtype
    if field.kind == "image" and "float" in field.dtype:
        keys["nonfinite"] = "keep"
    if field.kind == "image" and not field.is_volume:
        if field.channel_names:
            keys["channels"] = list(field.channel_names)
        elif field.channels not in (1, 3):
            keys["channels"] = "rgba" if field.channels == 4 else "all"
    if not (how := field.normalize):
        return keys
    # A recipe's mean and std are in units that depend on the files' dtype.
    unit = how.divisor / (1 if measures else {"uint8": 255, "uint16": 65535}.get(field.dtype, 1))
    percentiles = {"percentiles": list(how.percentiles)} if how.percentiles else {}
    forms = {
        "standard": {"mean": [m * unit for m in how.mean], "std": [s * unit for s in how.std]},
        "window": {"window": list(how.window)},
        "minmax": {"minmax": {"from": how.range_from, "to": list(how.to)}},
        "zscore": {"zscore": "foreground" if how.measured else "volume"} | percentiles,
    }
    # What was measured over another pack's masks cannot be measured again from these.
    borrowed = how.method == "zscore" and how.measured and store.manifest.settings.get("like")
    return keys | {"normalize": forms.get("standard" if borrowed else how.method, how.method)}
