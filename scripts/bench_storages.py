"""`compact` beside `raw` and `jpeg`: size, faithfulness, speed, building, and the cost of checks.

`--only classifier` needs: pip install timm
"""

import gc
import resource
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch
from bench_augment import RECIPES
from bench_common import coco_recipe, distinct_coco, microseconds, parser

import packer
import reader
from packer.commands.bench import evict
from reader.store.pack import store_of

STORAGES = "raw", "compact", "jpeg"
SMALL, LARGE = {"short_side": 256}, {"long_side": 640}
_ROUNDS = 7


class Work(NamedTuple):
    resize: dict[str, int]
    batch: int
    fields: list[str]
    steps: Callable[[], list[Any]]


WORKS = {
    "Crop to 224": Work(SMALL, 64, ["image"], lambda: [reader.RandomCrop(224)]),
    "Recipe B": Work(SMALL, *RECIPES["B"][2:]),
    "Recipe D": Work(LARGE, *RECIPES["D"][2:]),
    "Recipe E": Work(LARGE, *RECIPES["E"][2:]),
}


class Packs:
    """The same photos in each storage. There are too many for the processor's caches."""

    def __init__(self, coco: Path, work: Path) -> None:
        self.coco, self._work = coco, work
        self._files = cache(partial(distinct_coco, coco))

    def recipe(self, resize: dict[str, int], storage: str) -> dict[str, Any]:
        count = 6400 if resize == SMALL else 1600
        folder = self._work / str(count)
        recipe = coco_recipe(*self._files(count, folder), resize=resize)
        if resize == SMALL:
            recipe["source"] = {"type": "folder", "root": str(folder / "images")}
        else:
            recipe["source"] |= {"crowd": "drop", "empty": "drop"}
        output = str(folder / f"{storage}.pack")
        return recipe | {"normalize": "imagenet", "storage": storage, "output": output}

    def path(self, resize: dict[str, int], storage: str) -> str:
        recipe = self.recipe(resize, storage)
        if not Path(recipe["output"], "manifest.json").exists():
            packer.build(recipe)
        pack = reader.Pack(recipe["output"])
        if resize == SMALL and "label" not in pack.fields:
            labels = {"label": np.arange(len(pack)) % 1000}
            packer.add_columns(pack.path, labels, pack.path)
        return pack.path

    def loader(self, name: str, storage: str, threads: int = 0, **keys: Any) -> reader.Loader:
        resize, batch, fields, steps = WORKS[name]
        dataset = reader.Dataset(self.path(resize, storage), fields, steps(), **keys)
        return reader.Loader(dataset, batch, shuffle=True, drop_last=True, threads=threads)


def in_turns(sides: Mapping[Any, Callable[[], float]], rounds: int = _ROUNDS) -> dict[Any, float]:
    turns = [{name: measure() for name, measure in sides.items()} for _ in range(rounds)]
    return {name: median(turn[name] for turn in turns) for name in sides}


def show(title: str, found: Mapping[str, float], unit: str) -> None:
    cells = (f"{s} {found[s]:,.1f} {unit} ({found[s] / found['raw']:.3f})" for s in found)
    print(f"{title:24}", ", ".join(cells), flush=True)


def through(loader: Iterable[Any]) -> int:
    return sum(len(batch["image"]) for batch in loader)


def sizes(packs: Packs) -> None:
    for resize in (SMALL, LARGE):
        stores = {storage: store_of(packs.path(resize, storage)) for storage in STORAGES}
        show(
            f"Size, {resize}",
            {
                storage: sum(s.pixels["image"].bytes for s in store.manifest.shards)
                / len(store)
                / 1e3
                for storage, store in stores.items()
            },
            "kB",
        )


def photos(packs: Packs, resize: dict[str, int] | None) -> dict[str, reader.Pack]:
    """Each photo once. Without a resize, `jpeg` would keep the files themselves."""
    recipe = packs.recipe(SMALL, "raw") | {"resize": resize}
    recipe["source"] = {"type": "folder", "root": str(packs.coco), "labels": "none"}
    recipe["source"]["pattern"] = "*2017/*.jpg"
    folder = Path(recipe["output"]).parent
    raw = reader.Pack(packer.build(recipe, folder / "photos.pack", overwrite=True)["output"])
    for storage in STORAGES[1:]:
        fields = {"image": {"storage": storage}}
        packer.write(raw, folder / f"photos-{storage}.pack", fields=fields, overwrite=True)
    return {"raw": raw} | {s: reader.Pack(folder / f"photos-{s}.pack") for s in STORAGES[1:]}


def faithfulness(packs: Packs) -> None:
    for resize in (None, SMALL):
        found = photos(packs, resize)
        for storage in STORAGES[1:]:
            pairs = zip(found["raw"], found[storage], strict=True)
            errors = [np.square(a["image"].astype(float) - b["image"]).mean() for a, b in pairs]
            psnr = 10 * np.log10(255**2 / np.array(errors))
            print(f"PSNR of {storage}, {resize}: {psnr.mean():.1f} dB, at least {psnr.min():.1f}")


def classifier(packs: Packs) -> None:
    import bench_imports  # noqa: F401
    import timm

    model, scores = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), {}
    for storage, pack in photos(packs, SMALL).items():
        dataset = reader.Dataset(pack, ["image"], reader.CenterCrop(224))
        with torch.no_grad():
            scores[storage] = torch.cat([model(b["image"]) for b in reader.Loader(dataset, 20)])
    for storage in STORAGES[1:]:
        same = (scores[storage].argmax(1) == scores["raw"].argmax(1)).sum()
        apart = (scores[storage] - scores["raw"]).std()
        print(f"{storage}: raw's class for {same} of {len(dataset)}; logits {apart:.2f} apart")


def speed(packs: Packs) -> None:
    def endless(loader: reader.Loader) -> Any:
        while True:
            yield from loader

    for name, work in WORKS.items():
        sides = {}
        for storage in STORAGES:
            loader = packs.loader(name, storage)
            through(islice(loader, 5 if storage == "jpeg" else None))
            sides[storage] = partial(microseconds, partial(next, endless(loader)), work.batch)
        show(name, in_turns(sides), "us")


def checks(packs: Packs) -> None:
    """A first epoch maps the pages too, with checks or without. The sides take turns by batch."""

    def costs(name: str, storage: str) -> list[float]:
        loaders, found = [packs.loader(name, storage, verify=v) for v in (None, False)], []
        for _ in range(2):
            for epoch, loader in enumerate(loaders):
                loader.set_epoch(epoch)
            sides, seconds = list(map(iter, loaders)), [0.0, 0.0]
            for turn in range(2 * (8 if storage == "jpeg" else len(loaders[0]))):
                start = time.process_time()
                next(sides[turn % 2])
                seconds[turn % 2] += time.process_time() - start
            found.append(seconds[0] / seconds[1] - 1)
        return found

    for name in list(WORKS)[:2]:
        for storage in STORAGES:
            first, later = np.median([costs(name, storage) for _ in range(5)], axis=0)
            print(f"Checks, {name}, {storage}: {first:+.1%} of the first epoch, {later:+.1%} later")


def cold(packs: Packs) -> None:
    read = {}

    def epoch(storage: str) -> float:
        gc.collect()
        evict(store_of(packs.path(SMALL, storage)))
        loader = packs.loader("Recipe B", storage, threads=2)
        blocks, start = resource.getrusage(resource.RUSAGE_SELF).ru_inblock, time.perf_counter()
        rate = through(loader) / (time.perf_counter() - start)
        read[storage] = (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks) * 512 / 1e6
        return rate

    show("Recipe B, evicted", in_turns({s: partial(epoch, s) for s in STORAGES}, 5), "a second")
    show("Read from the disk", read, "MB")


def building(packs: Packs) -> None:
    def seconds(recipe: dict[str, Any]) -> float:
        output, start = recipe["output"] + ".timed", time.perf_counter()
        packer.build(recipe, output)
        elapsed = time.perf_counter() - start
        shutil.rmtree(output)
        return elapsed

    for resize in (SMALL, LARGE):
        sides = {s: partial(seconds, packs.recipe(resize, s)) for s in STORAGES}
        show(f"Building, {resize}", in_turns(sides, 3), "s")


def main() -> None:
    parts = {
        f.__name__: f for f in (sizes, faithfulness, speed, checks, cold, building, classifier)
    }
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts)[:-1])
    arguments = options.parse_args()
    packs = Packs(arguments.coco.resolve(), arguments.work.resolve() / "storages")
    for name in arguments.only:
        parts[name](packs)


if __name__ == "__main__":
    main()
