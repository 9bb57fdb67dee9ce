"""Worker processes: the Loader's beside a stock DataLoader's, and their memory by epoch. Mixtures.

The files are 256x256 JPEGs, so the stock side has nothing to resize and little to decode. It runs
with each decoder and number of workers, and its best figure counts.
"""

import multiprocessing
import random
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from bench_common import epoch_of, memory_mb, parser, rates
from PIL import Image
from torch.utils.data import DataLoader

import packer
import reader
from reader.machine import usable_cores

COUNT, BATCH, SIDE, CROP = 2048, 64, 256, 224
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None] * 255


def light(sample: dict[str, Any]) -> dict[str, Any]:
    """A random crop and flip of a (C, H, W) uint8 tensor."""
    top, left = random.randint(0, SIDE - CROP), random.randint(0, SIDE - CROP)
    image = sample["image"][:, top : top + CROP, left : left + CROP]
    return sample | {"image": image.flip(2) if random.random() < 0.5 else image}


def normalizing(sample: dict[str, Any]) -> dict[str, Any]:
    sample = light(sample)
    return sample | {"image": sample["image"].float().sub_(MEAN).div_(STD)}


def with_pillow(path: str) -> np.ndarray:
    return np.array(Image.open(path))


def with_opencv(path: str) -> np.ndarray:
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


class Files(torch.utils.data.Dataset[Any]):
    def __init__(self, root: Path, decode: Any, transform: Any) -> None:
        self.paths = np.array(sorted(map(str, root.glob("*/*.jpg"))))
        self.decode, self.transform = decode, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = torch.from_numpy(self.decode(str(self.paths[index]))).permute(2, 0, 1)
        return self.transform({"image": image, "label": 0})


def small_files(coco: Path, root: Path) -> Path:
    photos = [Image.open(path).convert("RGB") for path in sorted(coco.glob("train2017/*.jpg"))[:64]]
    photos = [photo.resize((SIDE, SIDE)) for photo in photos]
    shutil.rmtree(root, ignore_errors=True)
    (root / "photos").mkdir(parents=True)
    for i in range(COUNT):
        photos[i % len(photos)].save(root / f"photos/{i}.jpg", quality=90, comment=str(i))
    return root


def built(root: Path, side: int, name: str = "a") -> str:
    source = {"type": "folder", "root": str(root.resolve())}
    recipe = {"source": source, "resize": [side, side], "normalize": "imagenet"}
    return packer.build(recipe, root.with_name(f"workers-{side}{name}.pack"), overwrite=True)[
        "output"
    ]


def stock(dataset: Any, workers: int, **options: Any) -> Any:
    options |= {"num_workers": workers, "persistent_workers": workers > 0}
    return DataLoader(dataset, BATCH, shuffle=True, **options)


def compare(title: str, ours: Any, others: dict[str, Any]) -> None:
    loaders = {"Loader": ours} | others
    found = rates({name: epoch_of(loader, "image") for name, loader in loaders.items()})
    print(title, *(f"  {name:36}{rate:8,.0f} samples/s" for name, rate in found.items()), sep="\n")
    own, best = found.pop("Loader"), max(found.values())
    print(
        f"  Loader over the best: {own / best:.2f}; the best is {best / own:.0%} of it", flush=True
    )


def main() -> None:
    arguments, cores = parser(__doc__).parse_args(), min(usable_cores(), 8)
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    root = small_files(arguments.coco, arguments.work / "workers")
    raw = built(root, SIDE)

    for transform in (light, normalizing):
        dataset = reader.Dataset(raw, ["image", "label"], transform=transform, normalize=False)
        compare(
            f"Loader(workers={cores}) and a DataLoader over files, transform {transform.__name__}",
            reader.Loader(dataset, BATCH, shuffle=True, workers=cores),
            {
                f"{decode.__name__}, {count} workers": stock(Files(root, decode, transform), count)
                for decode in (with_pillow, with_opencv)
                for count in (cores, cores + 1)
            },
        )

    plain = reader.Dataset(built(root, CROP), ["image", "label"])
    long = torch.utils.data.Subset(plain, list(range(COUNT)) * 8)
    compare(
        "The Loader's threads and a DataLoader over one pack, normalized 224x224",
        reader.Loader(long, BATCH, shuffle=True),
        {"DataLoader, 2 workers": stock(long, 2, collate_fn=reader.collate)},
    )

    halves = [reader.Dataset(built(root, CROP, name), ["image", "label"]) for name in ("a", "b")]
    for title, steps in {"no steps": [], "MixUp": [reader.RandomFlip(), reader.MixUp()]}.items():
        mixture = reader.Mixture(halves, [2, 1], length=len(long)).augmented(steps)
        one = halves[0].augmented(steps).select(long.indices)
        compare(
            f"The Loader over one pack and over a Mixture of two, normalized 224x224, {title}",
            reader.Loader(one, BATCH, shuffle=True),
            {"Mixture": reader.Loader(mixture, BATCH, shuffle=True)},
        )

    others, readings = multiprocessing.active_children(), []
    epoch = epoch_of(reader.Loader(dataset, BATCH, shuffle=True, workers=cores), "image")
    for _ in range(10):
        epoch()
        workers = [child for child in multiprocessing.active_children() if child not in others]
        readings.append(max(memory_mb(child.pid or 0) for child in workers))
    print("A worker's Pss_Anon in MB, by epoch:", *(f"{mb:.1f}" for mb in readings))


if __name__ == "__main__":
    main()
