"""A Loader with a DataLoader's arguments beside a plain one, and buckets beside Pillow's."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from bench_common import epoch_of, parser, rates
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, default_collate

import packer
import reader
from reader.machine import usable_cores

BATCH = 16
SIZES = [(512, 512), (448, 576), (576, 448), (384, 640), (640, 384)]


class Files(torch.utils.data.Dataset[Any]):
    """The usual way: an index comes with its bucket's size, and each read decodes the file."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __getitem__(self, item: Any) -> dict[str, Any]:
        index, (height, width) = item
        with Image.open(self.paths[index]) as photo:
            fitted = ImageOps.fit(photo.convert("RGB"), (width, height), Image.Resampling.BILINEAR)
        return {"image": torch.from_numpy(np.array(fitted)).permute(2, 0, 1) / 127.5 - 1}


def stacked(samples: list[dict[str, Any]]) -> Any:
    return default_collate(samples)


def report(title: str, loaders: dict[str, Any]) -> None:
    found = rates({name: epoch_of(loader, "image") for name, loader in loaders.items()})
    print(title, *(f"  {name:44}{rate:8,.0f} samples/s" for name, rate in found.items()), sep="\n")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samples", type=int, default=2048, help="in an epoch")
    arguments, cores = options.parse_args(), min(usable_cores(), 8)
    torch.set_num_threads(1)
    root = arguments.coco.resolve() / "train2017"
    recipe = {"source": {"type": "folder", "root": str(root)}, "channels": "rgb"}
    pack = packer.build(recipe, arguments.work / "loading.pack", overwrite=True)["output"]
    whole = reader.Dataset(pack, ["image"], normalize={"mean": 0.5, "std": 0.5})
    photos = whole.select(np.arange(arguments.samples) % len(whole))
    workers: dict[str, Any] = {"num_workers": cores, "persistent_workers": True}

    crops = photos.augmented([reader.RandomResizedCrop(224), reader.RandomHorizontalFlip()])
    loaders = {
        "Loader": reader.Loader(crops, 64, True),
        "Loader(num_workers=8, pin_memory=True)": reader.Loader(
            crops, 64, True, num_workers=8, pin_memory=True
        ),
        "Loader with a collate_fn": reader.Loader(crops, 64, True, collate_fn=stacked, **workers),
        "DataLoader with it": DataLoader(crops, 64, True, collate_fn=stacked, **workers),
    }
    report("Random crops of 224", loaders)

    buckets = reader.BucketSampler(photos, BATCH, SIZES)
    sized: list[Any] = list(buckets)
    batches = [[(index, batch.size) for index in batch] for batch in sized]
    files = Files([root / path for path in photos.column("path")])
    loaders = {
        "Loader": reader.Loader(photos, batch_sampler=buckets),
        "DataLoader over the pack": DataLoader(
            photos, batch_sampler=buckets, collate_fn=reader.collate, **workers
        ),
        "DataLoader over files, with Pillow": DataLoader(files, batch_sampler=batches, **workers),
    }
    report("Buckets of about 512x512", loaders)


if __name__ == "__main__":
    main()
