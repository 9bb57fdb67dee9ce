"""Patches of volumes beside MONAI and batchgeneratorsv2: CPU time per patch on one thread.

It needs: pip install monai batchgeneratorsv2 nibabel
"""

import itertools
import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from bench_common import memory_mb, microseconds, parser

import packer
import reader

_SIDE, _PATCH, _VOLUMES, _ROUNDS = 256, (96, 96, 96), 4, 7
_AROUND = (192, 192, 192)  # what a turned and scaled patch is taken from
_MEAN, _STD = 40.0, 300.0


def steps_of(name: str) -> list[Any]:
    flips = reader.RandomFlip(0.5, 0.5, depth=0.5)
    if name == "F":
        return [reader.RandomCrop(_PATCH, foreground=0.5), flips]
    turn = reader.RandomAffine(30, scale=(0.7, 1.4), size=_PATCH)
    return [reader.RandomCrop(_AROUND, foreground=0.5), turn, flips]


def scan(number: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise in Hounsfield units, and a mask with a ball."""
    random = np.random.default_rng(number)
    z, y, x = (axis - side * random.uniform(0.3, 0.7) for axis in np.ogrid[:side, :side, :side])
    image = random.integers(-1000, 1000, (side,) * 3, np.int16)
    return image, (z * z + y * y + x * x < (side / 8) ** 2).astype(np.uint8)


def pack_of(count: int, side: int, work: Path) -> Path:
    import nibabel

    root = work / f"{count} of {side}"
    root.mkdir(parents=True, exist_ok=True)
    for number in (n for n in range(count) if not (root / f"{n}_mask.nii").exists()):
        for name, values in zip(("image", "mask"), scan(number, side), strict=True):
            nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), root / f"{number}_{name}.nii")
    members = {name: f"{{case}}_{name}.nii" for name in ("image", "mask")}
    recipe = {
        "source": {"type": "volumes", "root": str(root), "members": members},
        "fields": {"mask": {"kind": "mask"}},
        "normalize": {"mean": _MEAN, "std": _STD},
    }
    return Path(packer.build(recipe, root.with_suffix(".pack"), overwrite=True)["output"])


def ours(name: str, pack: Path, batch: int = 8, batches: int = 100_000) -> Callable[[], Any]:
    dataset = reader.Dataset(pack, ["image", "mask"], steps_of(name))
    order = [i % len(dataset) for i in range(batches * batch)]
    return partial(next, iter(reader.Loader(dataset, batch, sampler=order, threads=0)))


def held() -> list[dict[str, Any]]:
    """The peers' best case: normalized volumes in RAM, with their labelled voxels listed."""
    return [
        {
            "image": torch.from_numpy((image.astype(np.float32) - _MEAN) / _STD)[None],
            "mask": torch.from_numpy(mask)[None],
            "labelled": np.flatnonzero(mask),
            "anywhere": np.random.default_rng(0).integers(0, mask.size, 10_000),
        }
        for image, mask in (scan(number, _SIDE) for number in range(_VOLUMES))
    ]


def batches_of(
    patch: Callable[[dict[str, Any]], Any], cases: list[Any], batch: int
) -> Callable[[], Any]:
    endless = itertools.cycle(cases)
    return lambda: [
        torch.stack(own) for own in zip(*map(patch, itertools.islice(endless, batch)), strict=True)
    ]


def with_monai(name: str, cases: list[dict[str, Any]], batch: int) -> Callable[[], Any]:
    import monai
    from monai import transforms

    monai.data.set_track_meta(False)
    keys, listed = ["image", "mask"], {"fg_indices_key": "labelled", "bg_indices_key": "anywhere"}
    size = _PATCH if name == "F" else _AROUND
    steps: list[Any] = [transforms.RandCropByPosNegLabeld(keys, "mask", size, **listed)]
    if name == "F2":
        ranges = {"rotate_range": [math.radians(30)] * 3, "scale_range": [(-0.3, 0.4)] * 3}
        how = {"mode": ["bilinear", "nearest"], "padding_mode": "zeros", "cache_grid": True}
        steps.append(transforms.RandAffined(keys, _PATCH, 1, **ranges, **how))
    every = transforms.Compose([*steps, *(transforms.RandFlipd(keys, 0.5, n) for n in range(3))])

    def patch(case: dict[str, Any]) -> Any:
        (made,) = every(case)
        return made["image"], made["mask"]

    return batches_of(patch, cases, batch)


def with_batchgenerators(name: str, cases: list[dict[str, Any]], batch: int) -> Callable[[], Any]:
    from batchgeneratorsv2.transforms.spatial.mirroring import MirrorTransform
    from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform

    random, mirror = np.random.default_rng(0), MirrorTransform((0, 1, 2))
    side, angles = (_PATCH if name == "F" else _AROUND)[0], (-math.radians(30), math.radians(30))
    turn = SpatialTransform(
        _PATCH, 0, False, p_rotation=1, rotation=angles, p_scaling=1, scaling=(0.7, 1.4),
        p_synchronize_scaling_across_axes=1, mode_seg="nearest",
    )  # fmt: skip

    def patch(case: dict[str, Any]) -> Any:
        """The window is a view, as in nnU-Net's loader."""
        voxels = case["labelled" if random.random() < 0.5 else "anywhere"]
        centre = np.array(np.unravel_index(voxels[random.integers(len(voxels))], (_SIDE,) * 3))
        window = (..., *(slice(n, n + side) for n in (centre - side // 2).clip(0, _SIDE - side)))
        made = {"image": case["image"][window], "segmentation": case["mask"][window]}
        made = mirror(**(made if name == "F" else turn(**made)))
        return made["image"], made["segmentation"]

    return batches_of(patch, cases, batch)


def own_memory(pack: str) -> None:
    """In a process of its own: Pss_Anon after 100 batches of each recipe."""
    for name in ("F", "F2"):
        batch = ours(name, Path(pack))
        for _ in range(100):
            batch()
    print(round(memory_mb()))


def main() -> None:
    options = parser(__doc__, coco=False)
    options.add_argument("--memory", action="store_true", help="also a reader's own memory")
    options.add_argument("--batch", type=int, default=8, help="patches, as in MONAI's tutorials")
    arguments = options.parse_args()
    work = arguments.work.resolve() / "volumes"
    torch.set_num_threads(1)
    pack, cases, batch = pack_of(_VOLUMES, _SIDE, work), held(), arguments.batch
    for name in ("F", "F2"):
        sides = {
            "packer": ours(name, pack, batch),
            "batchgeneratorsv2": with_batchgenerators(name, cases, batch),
            "MONAI": with_monai(name, cases, batch),
        }
        turns = [{s: microseconds(b, batch) for s, b in sides.items()} for _ in range(_ROUNDS)]
        times = {side: median(turn[side] for turn in turns) for side in sides}
        line = [f"{side} {us:,.0f} us ({us / times['packer']:.2f}x)" for side, us in times.items()]
        print(f"{name:3}", ", ".join(line), flush=True)
    for count, side in [(4, 256), (32, 256), (4, 512)] if arguments.memory else []:
        code = f"import bench_volumes as b; b.own_memory({str(pack_of(count, side, work))!r})"
        used = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
        print(f"{count} volumes of side {side}: {int(used)} MB")


if __name__ == "__main__":
    main()
