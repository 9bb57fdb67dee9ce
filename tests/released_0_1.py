"""The seeded values that released programs depend on, computed through public names alone.

`tests/frozen/a4b7d66` holds what that commit gave. It was written by running this file with that
commit's `packer` and `reader` on the path. Never write it again.
Its splits were made by `reader.split`, for which the changelog's lines stand here.
"""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from support import noise, save, shapes_coco, split_of_0_2

import packer
import reader

RECIPES = {
    "coco": {
        "source": {"type": "coco", "annotations": "coco.json", "images": "images"},
        "resize": {"long_side": 24},
        "normalize": "imagenet",
        "shard_size": 4000,
    },
    "classes": {"source": {"type": "folder", "root": "classes"}, "shard_size": 2000},
    "triplets": {
        "source": {"type": "triplets", "table": "triplets.csv", "root": "classes"},
        "normalize": "minmax",
        "storage": "zstd",
    },
}


def steps():
    return {
        "crop": [reader.RandomCrop((7, 9)), reader.RandomFlip(vertical=0.5)],
        "centre": [reader.RandomFlip(), reader.CenterCrop(9)],
        "resized": [reader.RandomResizedCrop((8, 11)), reader.RandomFlip()],
        "enlarged": [reader.RandomResizedCrop(20, (0.1, 0.5)), reader.RandomCrop(13)],
    }


def datasets():
    """One of each thing that users pickle. The working folder holds the packs."""
    coco = reader.Dataset("coco.pack", augment=steps()["resized"])
    classes = reader.Dataset("classes.pack", augment=reader.RandomCrop(9))
    part = split_of_0_2(classes, [0.75, 0.25], seed=4)[0]
    plain = reader.Dataset("coco.pack", normalize=False, transform=reader.Normalize(coco))
    return {
        "coco": coco,
        "normalized": plain,
        "part": part,
        "by label": split_of_0_2(classes, [0.5, 0.5], by="label", seed=1)[1],
        "triplets": reader.TripletDataset(part),
        "fixed triplets": reader.TripletDataset(classes, fixed_seed=2),
        "queries": reader.SuperResolutionDataset(classes, (1, 2), 4, 5, keep_hr=True),
        "whole": reader.SuperResolutionDataset(part, 2, None, fixed_seed=3),
    }


def flattened(name, batches):
    """{name/field: all its numbers in one array}."""
    parts = {}
    for batch in batches:
        for key, value in batch.items():
            if not isinstance(value, list | str):
                flat = value.values if isinstance(value, reader.Ragged) else value
                parts.setdefault(f"{name}/{key}", []).append(flat.numpy().ravel())
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


def epoch(name, dataset):
    return flattened(name, reader.Loader(dataset, 5, shuffle=True, seed=7))


def resumable():
    return reader.Loader(reader.Dataset("coco.pack", augment=steps()["crop"]), 2, True, seed=9)


class Numbers:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return {"n": index}

    def select(self, chosen):
        return torch.utils.data.Subset(self, np.flatnonzero(chosen))


def values():
    found = {}
    for name, dataset in datasets().items():
        found |= epoch(name, dataset)
    for name, augment in steps().items():
        for pack in ("coco.pack", "triplets.pack"):
            found |= epoch(f"{name} {pack}", reader.Dataset(pack, None, augment, normalize=False))
    labels = reader.Dataset("classes.pack", ["label"])
    for shuffle in (True, "block"):
        for name, dataset in {"few": labels, "many": Numbers(5000)}.items():
            loader = reader.Loader(dataset, 3, shuffle, seed=1, rank=1, world_size=2)
            found |= flattened(f"{name} {shuffle}", [*loader, *loader])
    found["split"] = np.concatenate([p.indices for p in split_of_0_2(Numbers(5000), [0.9, 0.1])])
    sampler = reader.ClassBalancedSampler(labels, 2, 3, seed=5)
    found["balanced"] = np.array([*sampler, *sampler])
    crops = reader.Dataset("classes.pack", augment=steps()["crop"])
    found |= flattened("sampler", reader.Loader(crops, batch_sampler=sampler))
    torch.manual_seed(0)
    return found | flattened("indexed", [crops[3], crops[3]])


def crop_digests(folder):
    """Hashes of so many scaled crops that a change in how ties are rounded shows."""
    digests = {}
    for name, channels in {"rgb": 3, "gray": 1}.items():
        samples = [{"image": noise(200, 240, channels, seed=i)} for i in range(4)]
        packer.write(samples, folder / name, fields={"image": {"kind": "image"}})
        for size in (40, 96, 160, 256):
            dataset = reader.Dataset(folder / name, augment=reader.RandomResizedCrop(size))
            (batch,) = reader.Loader(dataset, 200, sampler=[0, 1, 2, 3] * 50)
            digests[f"{name} {size}"] = hashlib.sha256(batch["image"].numpy()).hexdigest()
    return digests


def freeze(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    coco = shapes_coco(Path(), 7)
    for image in coco["images"]:  # smooth, so that the files are small
        ramp = np.add.outer(np.arange(image["height"]) * 2, np.arange(image["width"]) * 5)
        save(Path("images", image["file_name"]), (ramp[..., None] * [1, 2, 3]).astype(np.uint8))
    Path("coco.json").write_text(json.dumps(coco))
    for i in range(16):
        save(Path(f"classes/{'abcd'[i % 4]}/{i}.png"), noise(12, 14, 3, seed=i))
    Path("triplets.csv").write_text("anchor,positive,negative\na/0.png,a/4.png,b/1.png\n")
    for name, recipe in RECIPES.items():
        Path(f"{name}.yaml").write_text(json.dumps(recipe))
        packer.build(f"{name}.yaml", workers=0)
    np.savez_compressed("values.npz", **values())
    with tempfile.TemporaryDirectory() as scratch:
        Path("crops.json").write_text(json.dumps(crop_digests(Path(scratch)), indent=1))
    loader = resumable()
    list(loader)
    batches = iter(loader)
    torch.save(next(batches), "batch.pt")
    Path("state.json").write_text(json.dumps(loader.state_dict()))
    np.savez_compressed("resumed.npz", **flattened("resumed", batches))


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
