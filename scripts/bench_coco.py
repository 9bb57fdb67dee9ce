"""COCO at 640x800, normalized, with masks: `Loader` against decoding on every read."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from bench_common import coco_recipe, distinct_coco, epoch_of, parser, rates
from pycocotools.coco import COCO
from torch.utils.data import DataLoader, Dataset

import packer
import reader

HEIGHT, WIDTH = 640, 800
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None] * 255


class DecodeEveryRead(Dataset[dict[str, Any]]):
    """The usual Dataset, written with care: OpenCV, in-place arithmetic, nothing kept."""

    def __init__(
        self, annotations: Path, images: Path, size: tuple[int, int] = (HEIGHT, WIDTH)
    ) -> None:
        self.coco, self.images, self.size = COCO(annotations), images, size[::-1]
        self.ids = list(self.coco.imgs)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> dict[str, Any]:
        entry = self.coco.imgs[self.ids[index]]
        annotations = self.coco.imgToAnns.get(entry["id"], [])
        pixels = cv2.imread(str(self.images / entry["file_name"]), cv2.IMREAD_COLOR_RGB)
        image = torch.from_numpy(cv2.resize(pixels, self.size)).permute(2, 0, 1).contiguous()
        masks = np.empty((len(annotations), *self.size[::-1]), np.uint8)
        for mask, annotation in zip(masks, annotations, strict=True):
            cv2.resize(
                self.coco.annToMask(annotation), self.size, mask, interpolation=cv2.INTER_NEAREST
            )
        boxes = torch.tensor([a["bbox"] for a in annotations]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        scale = self.size[0] / entry["width"], self.size[1] / entry["height"]
        return {
            "image": image.float().sub_(MEAN).div_(STD),
            "boxes": boxes * torch.tensor(scale * 2),
            "labels": torch.tensor([a["category_id"] for a in annotations]),
            "masks": torch.from_numpy(masks),
        }


def as_lists(samples: list[dict[str, Any]]) -> dict[str, Any]:
    batch = {key: [sample[key] for sample in samples] for key in samples[0]}
    return batch | {"image": torch.utils.data.default_collate(batch["image"])}


def main() -> None:
    arguments = parser(__doc__).parse_args()
    cv2.setNumThreads(0)
    annotations, images = distinct_coco(arguments.coco, 1008, arguments.work / "coco")
    built = packer.build(
        coco_recipe(annotations, images, resize=[HEIGHT, WIDTH], normalize="imagenet"),
        overwrite=True,
    )
    dataset, usual = reader.Dataset(built["output"]), DecodeEveryRead(annotations, images)
    torch.testing.assert_close(dataset[0]["image"], usual[0]["image"], atol=0.04, rtol=0)
    workers: dict[str, Any] = {"shuffle": True, "num_workers": 2, "persistent_workers": True}
    loaders = {
        "decode on every read, 2 workers": DataLoader(usual, 16, collate_fn=as_lists, **workers),
        "Dataset in a DataLoader, 2 workers": DataLoader(
            dataset, 16, collate_fn=reader.collate, **workers
        ),
        "Loader": reader.Loader(dataset, 16, shuffle=True),
    }
    measured = rates({name: epoch_of(loader, "image") for name, loader in loaders.items()})
    for name, rate in measured.items():
        print(f"{name:36} {rate:8,.0f} samples/s {rate / next(iter(measured.values())):6.1f}x")


if __name__ == "__main__":
    main()
