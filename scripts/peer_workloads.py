"""The workloads of bench_peers.py, and their data: the same pixels for every reader."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from bench_common import coco_recipe, distinct_coco

import packer
import reader


@dataclass(frozen=True)
class Workload:
    title: str
    size: tuple[int, int] | None  # None keeps the photos' own JPEG bytes
    count: int
    batch: int = 64
    normalized: bool = True
    crop: bool = False
    shift: bool = False  # CIFAR's crop with a padding of 4, and a flip
    masks: bool = False
    stock: bool = False  # through a DataLoader with two workers
    compact: bool = False  # the peers get JPEG files with a short side of 256, and we their pixels


WORKLOADS = {
    "float": Workload("224x224, normalized", (224, 224), 12_800),
    "uint8": Workload("224x224, uint8", (224, 224), 12_800, normalized=False),
    "coco": Workload("COCO 640x800, masks", (640, 800), 1008, 16, masks=True),
    "crop": Workload("Raw 256, random crop", (256, 256), 3200, crop=True),
    "jpeg": Workload("JPEG, random crop", None, 640, crop=True),
    "compact": Workload("Compact against JPEG, random crop", None, 3200, crop=True, compact=True),
    "tiny": Workload("32x32, batches of 512", (32, 32), 51_200, 512, normalized=False),
    "cifar": Workload("32x32, crop and flip", (32, 32), 51_200, 512, normalized=False, shift=True),
    "stock": Workload("224x224, normalized, DataLoader", (224, 224), 3200, stock=True),
    "stock8": Workload(
        "224x224, uint8, DataLoader", (224, 224), 6400, normalized=False, stock=True
    ),
}


@dataclass
class Data:
    workload: Workload
    folder: Path
    pack: reader.Pack
    jpegs: list[Path] = field(default_factory=list)

    def record(self, index: int) -> dict[str, Any]:
        """A sample as the peers store it. Masks are row-major runs, their fastest form."""
        image = (
            np.fromfile(self.jpegs[index], np.uint8)
            if self.jpegs
            else self.pack.view("image", index)
        )
        record: dict[str, Any] = {"image": np.array(image), "label": index}
        if self.workload.masks:
            sample = self.pack[index]
            flat = sample["masks"].ravel()
            changes = np.flatnonzero(np.diff(flat.view(bool), prepend=False))
            runs = np.diff(changes, prepend=0, append=flat.size)
            record["runs"] = np.pad(runs, (0, len(runs) % 2)).astype(np.int32)
            record["boxes"] = np.zeros((100, 5), np.float32)
            record["boxes"][: len(sample["boxes"])] = np.column_stack(
                [sample["boxes"], sample["labels"]]
            )
        return record


class _Marked:
    """Resized photos, each made distinct so that no reader can share their pages."""

    def __init__(self, photos: list[np.ndarray], count: int) -> None:
        self.photos, self.count = photos, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = self.photos[index % len(self.photos)].copy()
        image[0, 0] = list(index.to_bytes(3))
        return {"image": image, "label": index}


def prepare(workload: Workload, coco: Path, folder: Path) -> Data:
    from PIL import Image, ImageOps

    folder.mkdir(parents=True, exist_ok=True)
    if workload.compact:
        photos = [Image.open(path).convert("RGB") for path in sorted(coco.glob("train2017/*"))]
        small = [ImageOps.cover(photo, (256, 256)) for photo in photos]
        jpegs = [folder / f"photos/{n:05}.jpg" for n in range(workload.count)]
        jpegs[0].parent.mkdir(exist_ok=True)
        for n, path in enumerate(jpegs):
            small[n % len(small)].save(path, quality=90, comment=str(n))
        samples = [{"image": np.asarray(Image.open(p)), "label": n} for n, p in enumerate(jpegs)]
        fields = {"image": {"kind": "image", "normalize": "imagenet", "storage": "compact"}}
        packer.write(samples, folder / "pack", fields=fields, overwrite=True)
        return Data(workload, folder, reader.Pack(folder / "pack"), jpegs)
    if workload.masks or workload.size is None:
        annotations, images = distinct_coco(coco, workload.count, folder)
        keys = {"resize": workload.size} if workload.masks else {"storage": "jpeg"}
        pack = reader.Pack(
            packer.build(
                coco_recipe(annotations, images, normalize="imagenet", **keys), overwrite=True
            )["output"]
        )
        return Data(
            workload,
            folder,
            pack,
            [] if workload.masks else [images / p for p in pack.column("path")],
        )
    paths = sorted(coco.glob("train2017/*"))[:100]
    photos = [
        np.asarray(Image.open(path).convert("RGB").resize(workload.size[::-1])) for path in paths
    ]
    if not (folder / "pack/manifest.json").exists():
        fields = {"image": {"kind": "image", "normalize": "imagenet"}}
        packer.write(
            _Marked(photos, workload.count), folder / "pack", fields=fields, overwrite=True
        )
    return Data(workload, folder, reader.Pack(folder / "pack"))
