"""Training batches for Ultralytics' detector at its default arguments: from a pack, and its own.

Both sides make a mosaic, scale and shift it, change its colours and flip it, at 640 pixels. Run it
in the environment of make test-ecosystem.
"""

import json
import os
import shutil
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from bench_common import coco_recipe, distinct_coco, epoch_of, parser, rates
from offline_ultralytics import go_offline

import packer
import reader
from reader.machine import usable_cores

SIZE, BATCH = 640, 16


def in_yolo_layout(annotations: Path, images: Path) -> Path:
    """Writes a label file for each picture, without crowds, and returns the data file."""
    coco, labels = json.loads(annotations.read_text()), images.with_name("labels")
    names = dict(sorted((category["id"], category["name"]) for category in coco["categories"]))
    by_image = defaultdict(list)
    for annotation in coco["annotations"]:
        by_image[annotation["image_id"]] += [] if annotation["iscrowd"] else [annotation]
    shutil.rmtree(labels, ignore_errors=True)
    labels.mkdir()
    for image in coco["images"]:
        width, height, rows = image["width"], image["height"], []
        for annotation in by_image[image["id"]]:
            x, y, w, h = annotation["bbox"]
            shares = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
            rows.append(" ".join(map(str, [[*names].index(annotation["category_id"]), *shares])))
        (labels / image["file_name"]).with_suffix(".txt").write_text("\n".join(rows))
    data = images.with_name("data.yaml")
    data.write_text(json.dumps({"train": "images", "val": "images", "names": [*names.values()]}))
    return data


def loader_of(trainer_class: type, workers: int, **arguments: Any) -> Any:
    """The loader that the trainer would train from, with no model in the way."""
    trainer = trainer_class(overrides={"model": "yolo11n.yaml", "imgsz": SIZE} | arguments)
    trainer.setup_model()
    trainer.args.workers = workers  # without a GPU, it has set 0
    return trainer.get_dataloader(trainer.data["train"], BATCH, rank=-1)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samples", type=int, default=512)
    arguments = options.parse_args()
    work = (arguments.work / "ultralytics").resolve()
    os.environ["YOLO_VERBOSE"] = "0"
    go_offline(work / "settings")
    sys.modules["albumentations"] = None  # type: ignore[assignment]  # or it adds blurs
    from ultralytics.models.yolo.detect import DetectionTrainer

    annotations, images = distinct_coco(
        arguments.coco, arguments.samples, work / str(arguments.samples)
    )
    recipe = coco_recipe(annotations, images, resize={"long_side": SIZE})
    recipe["source"]["masks"] = "none"
    pack = packer.build(recipe, overwrite=True)["output"]
    theirs = partial(loader_of, DetectionTrainer, data=str(in_yolo_layout(annotations, images)))
    sides = {
        "Ultralytics": theirs,
        'Ultralytics, cache="ram"': partial(theirs, cache="ram"),
        "a pack": partial(loader_of, reader.ultralytics_trainer(DetectionTrainer, pack, pack)),
    }
    counts = sorted({0, max(usable_cores() // 2, 1), usable_cores()})  # it allows no more
    best = {}
    for name, make in sides.items():
        # One at a time, since its workers run on into the next epoch.
        measured = {n: rates({name: epoch_of(make(n), "img")})[name] for n in counts}
        best[name] = max((rate, workers) for workers, rate in measured.items())
    for name, (rate, workers) in best.items():
        times = rate / best["Ultralytics"][0]
        print(f"{name:26} {rate:8,.0f} samples/s {times:6.1f}x   at workers={workers}")


if __name__ == "__main__":
    main()
