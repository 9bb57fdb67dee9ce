"""What release 0.2.0 drew, saved and stored, computed through public names alone.

`tests/frozen/462e7d7` was written by running this file with that commit's `packer` and `reader` on
the path. Never write it again.
Its splits were made by `reader.split`, for which the changelog's lines stand here.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import nibabel
import numpy as np
import torch
from released_0_1 import Numbers
from support import noise, save, shapes_coco, split_of_0_2

import packer
import reader

EXACT = ("raw", "zstd", "tiles")
STORAGES = (*EXACT, "jpeg", "float16", "float32")
SCANS = {"image": "scans/{case}.nii.gz", "mask": "labels/{case}.nii.gz"}
RECIPES = {
    "coco": {
        "source": {"type": "coco", "annotations": "coco.json", "images": "images"},
        "resize": {"long_side": 32},
        "shard_size": 6000,
    },
    "classes": {
        "source": {"type": "folder", "root": "classes"},
        "normalize": "imagenet",
        "storage": "tiles",
        "shard_size": 4000,
    },
    "segmentation": {
        "source": {"type": "pairs", "members": {"image": "photos", "mask": "masks"}},
        "fields": {"mask": {"kind": "mask", "classes": ["road", "car", "tree"]}},
    },
    "pairs": {"source": {"type": "pairs", "members": {"low": "small", "high": "photos"}}},
    "dense": {
        "source": {
            "type": "pairs",
            "members": {"image": "photos", "flow": "flow", "depth": "depth"},
        },
        "fields": {"flow": {"kind": "flow"}, "depth": {"kind": "depth"}},
    },
    "slices": {"source": {"type": "folder", "root": "scans"}, "normalize": "minmax"},
    "volumes": {
        "source": {"type": "volumes", "members": SCANS},
        "fields": {"mask": {"kind": "mask"}},
    },
    "triplets": {
        "source": {"type": "triplets", "table": "triplets.csv", "root": "classes"},
        "storage": "tiles",
    },
}


def moves():
    return {
        "RandomResizedCrop": [reader.RandomResizedCrop((8, 11), (0.2, 1), (0.5, 2))],
        "RandomCrop": [reader.RandomCrop((7, 9))],
        "RandomCrop padded": [reader.RandomCrop((9, 26), padding=2, pad_if_needed=True, fill=9)],
        "CenterCrop": [reader.CenterCrop((7, 25), pad_if_needed=True)],
        "Resize": [reader.Resize(9, max_size=12)],
        "RandomShortestSize": [reader.RandomShortestSize([6, 9, 13], 16)],
        "ScaleJitter": [reader.ScaleJitter((12, 10), (0.5, 1.5))],
        "RandomHorizontalFlip": [reader.RandomHorizontalFlip()],
        "RandomVerticalFlip": [reader.RandomVerticalFlip(0.7)],
        "RandomFlip": [reader.RandomFlip(0.4, 0.6)],
        "RandomRot90": [reader.RandomRot90(0.9)],
        "RandomRotation": [reader.RandomRotation(40, fill=30)],
        "RandomAffine": [reader.RandomAffine(20, (0.1, 0.2), (0.7, 1.3), (-9, 9, -5, 5), size=10)],
    }


def tones():
    """The colour steps that suit any picture."""
    return {
        "ColorJitter tones": [reader.ColorJitter(0.4, 0.4)],
        "RandomGamma": [reader.RandomGamma()],
        "GaussianBlur": [reader.GaussianBlur((3, 5))],
        "GaussianNoise": [reader.GaussianNoise(0.01, 0.05)],
    }


def colours():
    return tones() | {
        "ColorJitter": [reader.ColorJitter(0.4, 0.4, 0.4, 0.1)],
        "RandomGrayscale": [reader.RandomGrayscale(0.5)],
        "RandomSolarize": [reader.RandomSolarize(128)],
        "RandomErasing": [reader.RandomErasing(0.8, value=1)],
        "RandomErasing random": [reader.RandomErasing(0.8, value="random")],
        "TrivialAugmentWide": [reader.TrivialAugmentWide()],
        "RandAugment": [reader.RandAugment(fill=20)],
        "RandomApply": [reader.RandomApply([reader.RandomFlip(), reader.ColorJitter(0.5)])],
        "RandomChoice": [reader.RandomChoice([reader.RandomFlip(1), reader.RandomGamma()], [1, 2])],
    }


def lists():
    """{pack: {name: steps}}. Every step stands alone on some pack, and most in a whole recipe."""
    crop, flip = reader.RandomResizedCrop(10), reader.RandomHorizontalFlip()
    mosaic = [reader.Mosaic(16), reader.RandomAffine(5, (0.1, 0.1), (0.6, 1.4), size=16, fill=114)]
    turned = reader.RandomAffine(30, (0.1, 0.1, 0.1), (0.7, 1.4), size=(3, 5, 5), fill=-1000)
    views = reader.Views(a=[crop, reader.ColorJitter(0.4)], b=[reader.RandomCrop(8), flip])
    return {
        "coco": moves()
        | {
            "CleanInstances": [reader.RandomCrop(12), reader.CleanInstances(2, 0.3)],
            "Mosaic": [reader.Mosaic(12, 0.8)],
            "MixUp": [reader.Resize((10, 12)), reader.MixUp(8)],
            "TrivialAugmentWide": [reader.TrivialAugmentWide()],
            "yolo": [*mosaic, reader.CleanInstances(), reader.MixUp(32), flip],
        },
        "classes": colours()
        | {
            "MixUp": [reader.MixUp(0.8)],
            "CutMix": [reader.CutMix()],
            "Views": [reader.RandomVerticalFlip(), views],
            "imagenet": [crop, flip, reader.RandAugment(), reader.RandomErasing()],
            "either mix": [crop, reader.RandomChoice([reader.MixUp(0.2), reader.CutMix()])],
        },
        "segmentation": moves()
        | {
            "foreground": [reader.RandomCrop(5, foreground=0.7)],
            "CutMix": [reader.CutMix()],
            "Mosaic": [reader.Mosaic(10)],
        },
        "pairs": {
            "RandomCrop": [reader.RandomCrop(4), reader.RandomRot90(), flip],
            "RandomResizedCrop": [reader.RandomResizedCrop(5)],
            "one member": [reader.GaussianNoise(fields=["low"])],
        },
        "dense": moves(),
        "slices": tones() | {"RandomCrop": [reader.RandomCrop(6, padding=2, fill=-1000)]},
        "volumes": tones()
        | {
            "RandomCrop": [reader.RandomCrop((3, 4, 5), padding=1, foreground=0.5, fill=-1000)],
            "CenterCrop": [reader.CenterCrop((2, 4, 4))],
            "RandomFlip": [reader.RandomFlip(0.5, 0.5, depth=0.5)],
            "RandomRot90": [reader.RandomRot90()],
            "RandomRotation": [reader.RandomRotation(30)],
            "RandomAffine": [reader.RandomCrop((4, 8, 8)), turned],
        },
        "triplets": {"RandomResizedCrop": [crop, flip, reader.ColorJitter(0.4)]},
    }


def drawn():
    """{name: dataset} for each list of steps, and for each dataset that draws by itself."""
    found = {
        f"{pack} {name}": reader.Dataset(f"{pack}.pack", augment=steps, normalize=False)
        for pack, named in lists().items()
        for name, steps in named.items()
    }
    classes = reader.Dataset("classes.pack", augment=reader.RandomCrop(9))
    parts = [classes.select([0, 3, 5, 8]), classes.select(slice(4, None))]
    slices = reader.Dataset("slices.pack", augment=[reader.RandomCrop(5), reader.RandomFlip()])
    return found | {
        "normalized": classes.augmented([reader.ColorJitter(0.3), reader.RandomErasing(1)]),
        "selection": classes.select([2, 2, 2, 7]),
        "concatenation": torch.utils.data.ConcatDataset(parts),
        "mixture": reader.Mixture(parts, [3, 1], 14),
        "mixed mixture": reader.Mixture(parts).augmented([reader.RandomCrop(9), reader.MixUp()]),
        "clips": reader.ClipDataset(slices, 3, step=2),
        "drawn triplets": reader.TripletDataset(classes),
        "superresolution": reader.SuperResolutionDataset(classes.augmented([]), (1, 2), 4, 5),
    }


def flattened(batches):
    """{field: all its numbers in one array}, and the shapes of those that vary."""
    parts = {}
    for batch in batches:
        for key, value in batch.items():
            if isinstance(value, reader.Ragged):
                parts.setdefault(f"{key} shapes", []).append(np.ravel(value.shapes))
                value = value.values
            if isinstance(value, torch.Tensor):
                parts.setdefault(key, []).append(value.numpy().ravel())
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


def epoch(dataset):
    return flattened(reader.Loader(dataset, 4, shuffle=True, seed=11))


def orders():
    classes, coco = reader.Dataset("classes.pack"), reader.Dataset("coco.pack")
    mixture = reader.Mixture([classes.select([0, 1, 2]), classes], [1, 1], 12)
    names = {path: number for number, path in enumerate(classes.column("path"))}
    found = {}
    for rank, ranks in [(0, 1), (0, 3), (2, 3)]:
        for shuffle in (True, "block", "shards"):
            for name, dataset in {"pack": classes, "mixture": mixture}.items():
                loader = reader.Loader(dataset, 2, shuffle, seed=3, rank=rank, world_size=ranks)
                paths = [path for batch in [*loader, *loader] for path in batch["path"]]
                found[f"{name} {shuffle} {rank} of {ranks}"] = [names[path] for path in paths]
        loader = reader.Loader(Numbers(300), 7, True, seed=2**40, rank=rank, world_size=ranks)
        found[f"numbers {rank} of {ranks}"] = flattened([*loader, *loader])["n"].tolist()
    for sampler in (
        reader.ClassBalancedSampler(classes, 3, 2, seed=5),
        reader.AspectRatioSampler(coco, 2, seed=5),
    ):
        found[type(sampler).__name__] = [list(map(int, b)) for b in [*sampler, *sampler]]
    return found


def resumable():
    """{name: loader}. The state of each was saved after one batch of its second epoch."""
    classes = reader.Dataset("classes.pack", augment=reader.RandomCrop(6), normalize=False)
    coco = reader.Dataset("coco.pack", augment=lists()["coco"]["RandomAffine"])
    mixture = reader.Mixture([classes.select([0, 1, 2]), classes], [1, 1], 12)
    sampler = reader.ClassBalancedSampler(classes, 2, 2, seed=1)
    return {
        "coco": reader.Loader(coco, 3, True, seed=9),
        "in order": reader.Loader(classes, 3),
        "block": reader.Loader(classes, 3, "block", seed=9),
        "shards": reader.Loader(classes, 2, "shards", seed=9, rank=1, world_size=2),
        "selection": reader.Loader(classes.select([9, 1, 4, 4, 12]), 2, True),
        "subset": reader.Loader(torch.utils.data.Subset(classes, [9, 1, 4, 12]), 2, True),
        "mixture": reader.Loader(mixture, 3, True),
        "sampler": reader.Loader(classes, batch_sampler=sampler),
    }


def splits():
    classes = reader.Dataset("classes.pack")
    made = {
        "fractions": split_of_0_2(classes, [0.7, 0.3], seed=4),
        "counts": split_of_0_2(classes, [9, 4, 3]),
        "by label": split_of_0_2(classes, [0.5, 0.5], by="label", seed=1),
    }
    return {name: [list(map(int, part.indices)) for part in parts] for name, parts in made.items()}


def ramp(i, *shape):
    """Smooth, so that JPEG keeps it, and unlike its own mirror images. Its values are 0 to 199."""
    steps = sum(np.indices(shape)[axis] * (7, 3, 2, 11)[axis] for axis in range(len(shape)))
    return np.abs((steps + 29 * i) % 398 - 199).astype(np.uint8).clip(max=199)


def stored_pictures(i):
    """Sample i of pictures.pack, which has each kind of field in each storage that takes it."""
    image, plane = ramp(i, 5, 6 + i, 3), ramp(i, 5, 6 + i)
    dense = {"mask": plane % 4, "flow": image[..., :2] / np.float32(4), "depth": plane * 3.0}
    return (
        {f"image {storage}": image for storage in STORAGES}
        | {f"{kind} {storage}": value for kind, value in dense.items() for storage in EXACT}
        | {
            "boxes": np.float32([[1, 1, 4, 3]] * i).reshape(i, 4),
            "keypoints": np.float32([[[2, 2, 2]]] * i).reshape(i, 1, 3),
            "instance_masks": np.repeat(plane[None] % 2, i, 0),
            "label": i,
            "text": "é" * i,
            "texts": ["a"] * (i + 1),
            "array": np.float64([i, 0.5]),
            "flat": np.full((i + 1, i + 2), i),
        }
    )


def stored_volumes(i):
    """The same for scans.pack."""
    scan = ramp(i, 3, 4, 5).astype(np.int16) - 100
    images = {f"image {storage}": scan[..., None] for storage in STORAGES if storage != "jpeg"}
    return images | {f"mask {storage}": (scan > 0).astype(np.uint8) for storage in EXACT}


def write_stored(samples, output):
    fields = {}
    for name in samples[0]:
        kind, _, storage = name.partition(" ")
        if storage or kind in ("boxes", "keypoints", "instance_masks"):
            fields[name] = {"kind": kind} | ({"storage": storage} if storage else {})
    packer.write(samples, output, fields=fields)


def write_sources():
    coco = shapes_coco(Path(), 7)
    for i, image in enumerate(coco["images"]):
        save(Path("images", image["file_name"]), ramp(i, image["height"], image["width"], 3))
    Path("coco.json").write_text(json.dumps(coco))
    for i in range(16):
        pixels = ramp(i, 10, 12, 3) + noise(10, 12, 3, seed=i) // 5
        save(Path(f"classes/{'abcd'[i % 4]}/{i}.png"), pixels)
    rows = ["anchor,positive,negative", "a/0.png,a/4.png,b/1.png", "b/1.png,b/5.png,a/0.png"]
    Path("triplets.csv").write_text("\n".join(rows))
    for folder in ("flow", "depth", "scans", "labels"):
        os.mkdir(folder)
    for i in range(5):
        save(Path(f"photos/{i}.png"), ramp(i, 12, 16, 3))
        save(Path(f"small/{i}.png"), ramp(i, 12, 16, 3)[::2, ::2])
        save(Path(f"masks/{i}.png"), ramp(i, 12, 16) // 70)
        np.save(f"flow/{i}.npy", ramp(i, 12, 16, 2).astype(np.float32) / 16 - 5)
        np.save(f"depth/{i}.npy", ramp(i, 12, 16).astype(np.float32) + 1)
    for i in range(3):
        scan = ramp(i, 10, 9, 6)
        for folder, voxels in {"scans": scan.astype(np.int16) * 8, "labels": scan // 70}.items():
            image = nibabel.Nifti1Image(voxels, np.diag([1, 1, 2, 1]))
            nibabel.save(image, f"{folder}/{i}.nii.gz")


def freeze(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    write_sources()
    for name, recipe in RECIPES.items():
        Path(f"{name}.yaml").write_text(json.dumps(recipe))
        packer.build(f"{name}.yaml", workers=0)
    write_stored([stored_pictures(i) for i in range(2)], "pictures.pack")
    write_stored([stored_volumes(i) for i in range(2)], "scans.pack")
    packer.add_columns("classes.pack", {"score": np.arange(16) / 2}, "scored.pack")
    for private in Path().glob("*.pack/.packer"):  # it names files by their absolute paths
        shutil.rmtree(private)
    values = {name: epoch(dataset) for name, dataset in drawn().items()}
    states = {}
    for name, loader in resumable().items():
        list(loader)
        batches = iter(loader)
        first = next(batches)
        if name == "coco":
            torch.save({"batch": first, "sample": reader.Dataset("coco.pack")[3]}, "batch.pt")
        states[name] = loader.state_dict()
        values[f"resumed {name}"] = flattened(batches)
    flat = {f"{name}/{key}": one for name, own in values.items() for key, one in own.items()}
    np.savez_compressed("values.npz", **flat)
    for name, saved in {"states": states, "orders": orders(), "splits": splits()}.items():
        Path(f"{name}.json").write_text(json.dumps(saved))


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
