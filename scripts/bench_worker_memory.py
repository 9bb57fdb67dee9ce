"""A DataLoader worker's anonymous memory by epoch, at 2,000 and 200,000 samples.

The photos are shrunk first, so that five epochs of decoding them end within minutes.
"""

import json
import multiprocessing
from pathlib import Path
from typing import Any

import cv2
from bench_coco import DecodeEveryRead
from bench_common import coco_recipe, memory_mb, parser, repeated_coco
from torch.utils.data import DataLoader

import packer
import reader

SIZE, SHRINK, INSTANCES = (32, 40), 10, 2


def shrunk_copy(source: Path, target: Path) -> Path:
    coco = json.loads((source / "annotations/instances_train2017.json").read_text())
    for folder in ("annotations", "train2017"):
        (target / folder).mkdir(parents=True, exist_ok=True)
    for image in coco["images"]:
        image["width"], image["height"] = image["width"] // SHRINK, image["height"] // SHRINK
        pixels = cv2.imread(str(source / "train2017" / image["file_name"]))
        small = cv2.resize(pixels, (image["width"], image["height"]), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(target / "train2017" / image["file_name"]), small)
    coco["annotations"] = [a for a in coco["annotations"] if not a["iscrowd"]]
    for a in coco["annotations"]:
        a["bbox"] = [value / SHRINK for value in a["bbox"]]
        a["segmentation"] = [[round(v / SHRINK, 2) for v in ring] for ring in a["segmentation"]]
    (target / "annotations/instances_train2017.json").write_text(json.dumps(coco))
    return target


def batch_then_count(samples: Any) -> int:
    return len(reader.collate(samples)["image"])


def measure(name: str, count: int, dataset_class: Any, *arguments: Any) -> None:
    cv2.setNumThreads(0)
    dataset = dataset_class(*arguments)
    loader = DataLoader(
        dataset, 64, shuffle=True, num_workers=2, persistent_workers=True,
        collate_fn=batch_then_count, multiprocessing_context="fork",
    )  # fmt: skip
    readings = []
    for _ in range(5):
        if sum(loader) != count:
            raise RuntimeError("samples are missing")
        readings.append(
            max(memory_mb(child.pid or 0) for child in multiprocessing.active_children())
        )
    print(
        f"{name:12} {count:8,} samples, Pss_Anon in MB:",
        *(f"{mb:7.1f}" for mb in readings),
        flush=True,
    )


def main() -> None:
    arguments = parser(__doc__).parse_args()
    root = shrunk_copy(arguments.coco, arguments.work / "shrunk")
    images = root / "train2017"
    for count in (2_000, 200_000):
        annotations = repeated_coco(root, count, root / f"{count}.json", INSTANCES * count)
        built = packer.build(
            coco_recipe(annotations, images, resize=SIZE, normalize="imagenet"), overwrite=True
        )
        for name, *rest in [
            ("packer", reader.Dataset, built["output"]),
            ("pycocotools", DecodeEveryRead, annotations, images, SIZE),
        ]:  # each in a new process, so that none inherits another's heap
            process = multiprocessing.get_context("spawn").Process(
                target=measure, args=(name, count, *rest)
            )
            process.start()
            process.join()


if __name__ == "__main__":
    main()
