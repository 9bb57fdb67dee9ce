"""Whole recipes beside albumentations and OpenCV by hand: CPU time per sample on one thread.

It needs: pip install albumentations==2.0.8 matplotlib
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from bench_common import coco_recipe, microseconds, parser, rates, repeated_coco

import packer
import reader

_ROUNDS = 7
_BATCHES = 10_000


class Recipe(NamedTuple):
    title: str
    resize: Any
    batch: int
    fields: list[str]
    steps: Callable[[], list[Any]]


def _view() -> list[Any]:
    return [
        reader.RandomResizedCrop(224),
        reader.RandomHorizontalFlip(),
        reader.RandomApply([reader.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
        reader.RandomGrayscale(0.2),
        reader.RandomApply([reader.GaussianBlur(23)]),
    ]


RECIPES = {
    "A": Recipe("Colour jitter", (224, 224), 64, ["image"], lambda: [
        reader.ColorJitter(0.4, 0.4, 0.4), reader.RandomAffine(0, translate=(0, 0.001)),
    ]),
    "A2": Recipe("Jitter with hue, affine", (224, 224), 64, ["image"], lambda: [
        reader.ColorJitter(0.4, 0.4, 0.4, 0.1), reader.RandomAffine(15, (0.1, 0.1), (0.9, 1.1)),
    ]),
    "B": Recipe("ImageNet", (256, 256), 64, ["image", "label"], lambda: [
        reader.RandomResizedCrop(224), reader.RandomHorizontalFlip(), reader.TrivialAugmentWide(),
        reader.RandomErasing(0.1),
        reader.RandomChoice([reader.MixUp(num_classes=1000), reader.CutMix(num_classes=1000)]),
    ]),
    "C": Recipe("SimCLR, two views", (256, 256), 32, ["image"], lambda: [
        reader.Views(a=_view(), b=_view()),
    ]),
    "D": Recipe("Large-scale jitter, masks", None, 16, ["image", "boxes", "masks"], lambda: [
        reader.ScaleJitter((640, 640)), reader.RandomCrop(640, pad_if_needed=True),
        reader.RandomHorizontalFlip(),
    ]),
    "E": Recipe("YOLO mosaic", None, 16, ["image", "boxes"], lambda: [
        reader.Mosaic(640), reader.RandomAffine(0, (0.05, 0.05), (0.5, 1.5), size=640),
        reader.ColorJitter(0.4, 0, 0.7, 0.015), reader.RandomHorizontalFlip(),
    ]),
}  # fmt: skip


def pack_for(recipe: Recipe, coco: Path, work: Path) -> Path:
    """The photos that the rivals hold, at the same size."""
    import rival_common

    rival_common.COCO = coco
    if recipe.resize is None:
        count = len(list(coco.glob("train2017/*.jpg")))
        annotations = repeated_coco(coco, count, work / "coco.json")
        keys = coco_recipe(annotations, coco / "train2017", resize={"long_side": 640})
        keys["source"] |= {"crowd": "drop", "empty": "drop"}
        return Path(packer.build(keys | {"normalize": "imagenet"}, overwrite=True)["output"])
    photos = rival_common.photos(recipe.resize[0])
    samples = [{"image": photo, "label": i} for i, photo in enumerate(photos)]
    fields = {"image": {"kind": "image", "normalize": "imagenet"}}
    return Path(
        packer.write(samples, work / f"{recipe.resize[0]}.pack", fields=fields, overwrite=True)[
            "output"
        ]
    )


def loader_for(recipe: Recipe, pack: Path, batches: int, threads: int) -> reader.Loader:
    dataset = reader.Dataset(pack, recipe.fields, recipe.steps())
    order = [i % len(dataset) for i in range(batches * recipe.batch)]
    return reader.Loader(dataset, recipe.batch, sampler=order, threads=threads)


def compare(name: str, pack: Path) -> dict[str, float]:
    """The three take turns. Each figure is the median of its turns."""
    import rival_albumentations
    import rival_opencv

    recipe = RECIPES[name]
    sides = {
        "packer": (partial(next, iter(loader_for(recipe, pack, _BATCHES, 0))), recipe.batch),
        "OpenCV": getattr(rival_opencv, f"cv_{name}")(),
        "albumentations": getattr(rival_albumentations, f"albu_{name}")(),
    }
    turns = [{side: microseconds(*made) for side, made in sides.items()} for _ in range(_ROUNDS)]
    return {side: median(turn[side] for turn in turns) for side in sides}


def two_threads(recipe: Recipe, pack: Path) -> float:
    def epoch(loader: reader.Loader) -> int:
        return sum(1 for _ in loader)

    found = rates({str(n): partial(epoch, loader_for(recipe, pack, 60, n)) for n in (1, 2)}, 5)
    return found["2"] / found["1"]


def first_batch(name: str, pack: Path, cache: str) -> float:
    """Seconds from just after `import torch`, in a new process."""
    code = (
        "import sys, time, torch; start = time.perf_counter(); import bench_augment as b;"
        "next(iter(b.loader_for(b.RECIPES[sys.argv[1]], sys.argv[2], 2, 2)));"
        "print(time.perf_counter() - start)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, name, pack],
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        capture_output=True,
        check=True,
    )
    return float(done.stdout)


def chart(results: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    colours = {"packer": "#0b6bcb", "OpenCV": "#666666", "albumentations": "#e08214"}
    for number, (side, colour) in enumerate(colours.items()):
        ratios = [times["albumentations"] / times[side] for times in results.values()]
        places = [i + 0.27 * (number - 1) for i in range(len(results))]
        axes.bar_label(
            axes.barh(places, ratios, 0.25, color=colour, label=side), fmt=" %.1f", size=8
        )
    axes.set_yticks(range(len(results)), [f"{RECIPES[name].title} ({name})" for name in results])
    axes.invert_yaxis()
    axes.set_xlabel("Samples per CPU second, as a multiple of albumentations'")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    options.add_argument("--threads", action="store_true", help="also two threads against one")
    options.add_argument("--start", action="store_true", help="also the time to the first batch")
    options.add_argument("--chart", type=Path, help="write a PNG here")
    arguments, results = options.parse_args(), {}
    for name in arguments.only:
        pack = pack_for(RECIPES[name], arguments.coco, arguments.work.resolve() / "augment")
        results[name] = times = compare(name, pack)
        line = [f"{side} {us:,.0f} us ({us / times['packer']:.2f}x)" for side, us in times.items()]
        if arguments.threads:
            line.append(f"two threads {two_threads(RECIPES[name], pack):.2f}x")
        if arguments.start:
            with tempfile.TemporaryDirectory() as cache:
                cold, *warm = (first_batch(name, pack, cache) for _ in range(4))
            line.append(f"first batch {cold:.1f} s cold, {median(warm):.2f} s cached")
        print(f"{name:3}", ", ".join(line), flush=True)
    for side in ("OpenCV", "albumentations"):
        ratio = geometric_mean(times[side] / times["packer"] for times in results.values())
        print(f"geometric mean against {side}: {ratio:.2f}x")
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
