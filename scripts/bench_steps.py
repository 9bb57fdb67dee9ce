"""Single steps beside torchvision's and albumentations': CPU time per sample on one thread.

Each side goes from decoded photos to a normalized float32 batch, as in bench_augment.py.
"""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import bench_imports  # noqa: F401

# isort: split
import albumentations as A
import cv2
import numpy as np
import rival_common
import torch
from bench_common import microseconds, parser
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import packer
import reader

SIDE, BATCH = 256, 32
CUBIC = v2.InterpolationMode.BICUBIC


class Case(NamedTuple):
    steps: Callable[[Any], list[Any]]  # torchvision's from `v2`, and ours from `reader`
    albumentations: list[Any] | None = None
    side: int = SIDE
    annotated: str = ""  # the fields that move along


def _resized(step: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda m: [step(m), m.Resize((SIDE, SIDE))]


CASES = {
    "Bicubic RandomResizedCrop": Case(
        lambda m: [m.RandomResizedCrop(224, interpolation=CUBIC)],
        [A.RandomResizedCrop((224, 224), interpolation=cv2.INTER_CUBIC)], side=224,
    ),
    "Pad": Case(lambda m: [m.Pad(16)], [A.Pad(16)], side=288),
    "Pad, reflect": Case(
        lambda m: [m.Pad(16, padding_mode="reflect")],
        [A.Pad(16, border_mode=cv2.BORDER_REFLECT_101)], side=288,
    ),
    "RandomZoomOut, Resize": Case(_resized(lambda m: m.RandomZoomOut(p=1))),
    "RandomIoUCrop, Resize": Case(_resized(lambda m: m.RandomIoUCrop()), annotated="boxes"),
    "RandomPerspective": Case(lambda m: [m.RandomPerspective(p=1)], [A.Perspective(p=1)]),
    "ElasticTransform": Case(
        lambda m: [m.ElasticTransform()], [A.ElasticTransform(25, 5, approximate=True, p=1)]
    ),
    "AutoAugment": Case(lambda m: [m.AutoAugment(interpolation=v2.InterpolationMode.BILINEAR)]),
    "Grayscale": Case(lambda m: [m.Grayscale(3)], [A.ToGray(p=1)]),
    "RandomPhotometricDistort": Case(lambda m: [m.RandomPhotometricDistort()]),
}  # fmt: skip


def ours(pack: Path, fields: list[str], steps: list[Any]) -> rival_common.Rival:
    dataset = reader.Dataset(pack, fields, steps)
    order = [i % len(dataset) for i in range(20_000 * BATCH)]
    return partial(next, iter(reader.Loader(dataset, BATCH, sampler=order, threads=0))), BATCH


def rivals(case: Case, samples: list[dict[str, Any]]) -> dict[str, rival_common.Rival]:
    """torchvision gets PIL images and channels-last tensors, of which the faster counts."""
    batches = partial(rival_common.batches, shape=(3, case.side, case.side), n=BATCH)
    pipeline, put = v2.Compose(case.steps(v2)), rival_common.put

    def boxes(sample: dict[str, Any]) -> list[Any]:
        given = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=(SIDE, SIDE))
        return [given] * bool(case.annotated)

    def through_torchvision(item: list[Any], out: np.ndarray) -> None:
        image = pipeline(item)[0]
        tensor = isinstance(image, torch.Tensor)
        put(image.permute(1, 2, 0).contiguous().numpy() if tensor else np.asarray(image), out)

    pil = [[Image.fromarray(s["image"]), *boxes(s)] for s in samples]
    tensors = [[torch.from_numpy(s["image"]).permute(2, 0, 1), *boxes(s)] for s in samples]
    found = {
        "PIL": batches(pil, through_torchvision),
        "tensor": batches(tensors, through_torchvision),
    }
    if case.albumentations:
        other = A.Compose(case.albumentations, seed=0)
        found["albumentations"] = batches(
            samples, lambda sample, out: put(other(image=sample["image"])["image"], out)
        )
    return found


def by_hand(samples: list[dict[str, Any]]) -> dict[str, rival_common.Rival]:
    """Neither library has these, so they are NumPy and OpenCV."""

    def copy_paste(sample: dict[str, Any], out: np.ndarray) -> None:
        other = random.choice(samples)
        chosen = np.random.random(len(other["masks"])) < random.random()
        stencil = other["masks"][chosen].any(0).view(np.uint8)
        masks = np.concatenate([sample["masks"] & (1 - stencil), other["masks"][chosen]])
        _ = [cv2.boundingRect(mask) for mask in masks]
        rival_common.put(cv2.copyTo(other["image"], stencil, sample["image"].copy()), out)

    def crop(sample: dict[str, Any], out: np.ndarray) -> None:
        for _ in range(11):
            top, left = np.random.randint(SIDE - 224 + 1, size=2)
            window = np.s_[top : top + 224, left : left + 224]
            counts = cv2.calcHist([sample["mask"][window]], [0], None, [255], [0, 255])
            if counts.max() <= 0.75 * counts.sum():
                break
        rival_common.put(sample["image"][window], out)
        sample["mask"][window].astype(np.int64)

    batches = partial(rival_common.batches, samples, n=BATCH)
    return {"CopyPaste": batches(copy_paste, (3, SIDE, SIDE)), "max_class_share": batches(crop)}


def annotated_photos() -> list[dict[str, Any]]:
    samples = []
    for image, boxes, masks in rival_common.instances():
        scale = np.tile(SIDE / np.float32(image.shape[1::-1]), 2)
        masks = np.stack(
            [cv2.resize(m, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST) for m in masks]
        )
        classes = (masks * np.arange(1, len(masks) + 1, dtype=np.uint8)[:, None, None]).max(0)
        small = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        samples.append({"image": small, "boxes": boxes * scale, "masks": masks, "mask": classes})
    return samples


def compare(name: str, sides: dict[str, rival_common.Rival]) -> None:
    turns = [{s: microseconds(*made, 0.15) for s, made in sides.items()} for _ in range(5)]
    times = {side: median(turn[side] for turn in turns) for side in sides}
    ratio = min(us for side, us in times.items() if side != "packer") / times["packer"]
    print(f"{name:26} {ratio:5.1f}x ", ", ".join(f"{s} {us:,.0f} us" for s, us in times.items()))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", default=[""], help="the starts of some names")
    arguments = options.parse_args()
    rival_common.COCO, pack, only = (
        arguments.coco,
        arguments.work / "steps.pack",
        (*arguments.only,),
    )
    torch.set_num_threads(1)
    samples = annotated_photos()
    kinds = {"image": "image", "boxes": "boxes", "masks": "instance_masks", "mask": "mask"}
    fields: dict[str, Any] = {name: {"kind": kind} for name, kind in kinds.items()}
    fields["image"]["normalize"] = "imagenet"
    packer.write(samples, pack, fields=fields, overwrite=True)
    for name, case in CASES.items():
        if name.startswith(only):
            made = ours(pack, ["image", *case.annotated.split()], case.steps(reader))
            compare(name, {"packer": made, **rivals(case, samples)})
    others = {
        "CopyPaste": (["image", "boxes", "masks"], reader.CopyPaste(1)),
        "max_class_share": (["image", "mask"], reader.RandomCrop(224, max_class_share=0.75)),
    }
    for name, rival in by_hand(samples).items():
        if name.startswith(only):
            compare(
                name, {"packer": ours(pack, others[name][0], [others[name][1]]), "OpenCV": rival}
            )


if __name__ == "__main__":
    main()
