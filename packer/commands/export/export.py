"""`packer export`: ordinary files again, with a recipe that packs them."""

import json
import posixpath
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from packer.commands.export import files as export_files
from packer.commands.export import recipe as export_recipe
from packer.commands.export.coco import CocoWriter
from packer.commands.export.files import new_text, safe
from packer.commands.look.samples import in_source_units
from packer.runners.progress import meter
from packer.sources.paths.listing import natural
from reader.errors import PackError
from reader.store.store import Store

_INLINE_VALUES = 4096


def export(store: Store, output: str, progress: bool = False) -> dict[str, Any]:
    """The folder must be new or empty, so that nothing is overwritten and no link leads out."""
    root = Path(output)
    if not root.exists():
        root.mkdir(parents=True, exist_ok=True)  # only now is it known where new/../old leads
    if not root.is_dir() or any(root.iterdir()):
        raise PackError(f"{root} exists and is not an empty folder; choose another output")
    try:
        recipe = _write(store, root, progress)
    except BaseException:  # all that is there is ours, and would stand in the way of another try
        for path in root.iterdir():
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        raise
    return {"output": str(root), "samples": len(store), "recipe": recipe}


def _write(store: Store, root: Path, progress: bool) -> str | None:
    pixels = {name: field for name, field in store.fields.items() if field.has_pixels}
    stems = _stems(store)
    single = len(pixels) == 1 or bool(store.manifest.pool)
    folders = {name: "images" if single else safe(name) for name in store.fields}
    if not single and len({folder.casefold() for folder in folders.values()}) < len(folders):
        folders = {name: f"{n}_{folder}" for n, (name, folder) in enumerate(folders.items())}
    names = {name: _pool_stems(store, name) if store.manifest.pool else stems for name in pixels}
    rows, padded = [], _padded_to(store)
    with (
        new_text(root / "samples.jsonl") as lines,
        new_text(root / "annotations.json") if store.first_of("boxes") else nullcontext() as file,
        meter("exporting", len(store), progress) as show,
    ):
        coco = CocoWriter(store, file) if file else None
        for index in range(len(store)):
            sample, files = in_source_units(store, index), {}
            if padded:
                height, width = sample["valid_size"]
                sample |= {name: sample[name][:height, :width] for name in pixels}
                if masks := store.first_of("instance_masks"):
                    sample[masks] = sample[masks][:, :height, :width]
            for name, field in pixels.items():
                stem = f"{folders[name]}/{names[name][index]}"
                files[name] = (
                    export_files.write_volume(root, stem, sample[name], sample["affine"])
                    if field.is_volume
                    else export_files.write(root, stem, sample[name], field)
                )
            if coco:
                coco.add(sample, files[str(store.manifest.grid)].partition("/")[2])
            rest = {
                name: _plain(sample[name], root, f"arrays/{number}/{index}.npy")
                for number, (name, field) in enumerate(store.fields.items())
                if not field.has_pixels and not (coco and field.kind == "instance_masks")
            }
            print(json.dumps(files | rest), file=lines)
            rows.append([file.partition("/")[2] for file in files.values()])
            show(index + 1)
        if coco:
            coco.finish()
    if not pixels:
        return None
    return export_recipe.write(store, root, rows, {name: folders[name] for name in pixels}, padded)


def _padded_to(store: Store) -> list[int | None] | None:
    """The size of all the pack's pictures, if some are padded to it."""
    sizes = {field.shape[:2] for field in store.fields.values() if field.has_pixels}
    if "valid_size" not in store.fields or len(sizes) > 1 or None in (size := list(sizes.pop())):
        return None
    return size if (store.column("valid_size") != size).any() else None


def _stems(store: Store) -> list[str]:
    """The samples' own paths, unless those collide or would sort into another order."""
    texts = [
        name for name, field in store.fields.items() if field.kind == "text" and not field.shape
    ]
    key = next((key for key in ("path", "key") if key in texts), None)
    paths = store.column(key) if key else [""] * len(store)
    paths = [posixpath.splitext(path)[0] for path in paths] if key == "path" else paths
    stems = ["/".join(map(safe, path.split("/")[-8:])) for path in paths]
    ordered = store.first_of("boxes") or stems == sorted(stems, key=lambda s: natural(f"{s}.png"))
    if key and ordered and len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    digits = len(str(len(store)))
    return [f"{i:0{digits}}_{posixpath.basename(stem)}".rstrip("_") for i, stem in enumerate(stems)]


def _pool_stems(store: Store, name: str) -> list[str]:
    return [f"{value:016x}" for value in store.picture_column(name, "hash").tolist()]


def _plain(value: Any, root: Path, file: str) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.size <= _INLINE_VALUES:
        return value.tolist()
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    np.save(root / file, value)
    return file
