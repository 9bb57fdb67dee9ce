"""What the benchmarks share: arguments, repeated COCO data, timing and memory readings."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any


def parser(description: str | None, coco: bool = True) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    if coco:
        layout = "annotations/instances_train2017.json and train2017/"
        made.add_argument("coco", type=Path, help=f"a folder with {layout}; a subset will do")
    made.add_argument("--work", type=Path, default=Path(".bench"), help="for data and packs")
    return made


def repeated_coco(root: Path, count: int, path: Path, instances: int | None = None) -> Path:
    """Write a COCO file of `count` images that goes round the photos under `root`.

    With `instances`, images keep only so many of their annotations that there are that many.
    """
    coco = json.loads((root / "annotations/instances_train2017.json").read_text())
    by_image: dict[int, list[dict[str, Any]]] = {image["id"]: [] for image in coco["images"]}
    for annotation in coco["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    images = [coco["images"][i % len(coco["images"])] for i in range(count)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as file:
        listed = [image | {"id": i} for i, image in enumerate(images)]
        file.write(json.dumps({"images": listed, "categories": coco["categories"]})[:-1])
        file.write(', "annotations": [')
        written = 0
        for i, image in enumerate(images):
            allowed = None if instances is None else (i + 1) * instances // count - written
            for annotation in by_image[image["id"]][:allowed]:
                file.write(
                    "," * bool(written) + json.dumps(annotation | {"id": written, "image_id": i})
                )
                written += 1
        file.write("]}")
    return path


def distinct_coco(root: Path, count: int, folder: Path) -> tuple[Path, Path]:
    """As `repeated_coco`, with a file of its own for each image: equal shards would share pages."""
    path = repeated_coco(root, count, folder / "coco.json")
    coco = json.loads(path.read_text())
    (folder / "images").mkdir(exist_ok=True)
    for image in coco["images"]:
        copy = folder / "images" / f"{image['id']}.jpg"
        if not copy.exists():
            data = (root / "train2017" / image["file_name"]).read_bytes()
            copy.write_bytes(data + str(image["id"]).encode())
        image["file_name"] = copy.name
    path.write_text(json.dumps(coco))
    return path, folder / "images"


def coco_recipe(annotations: Path, images: Path, **keys: Any) -> dict[str, Any]:
    source = {
        "type": "coco",
        "annotations": str(annotations.resolve()),
        "images": str(images.resolve()),
    }
    return {"source": source, "output": str(annotations.resolve().with_suffix(".pack")), **keys}


def memory_mb(pid: int | str = "self", key: str = "Pss_Anon") -> float:
    """One line of a process's memory summary. Linux only."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) * 1024 / 1e6


def rates(contenders: Mapping[str, Callable[[], int]], rounds: int = 3) -> dict[str, float]:
    """Median samples per second. Each runs once to warm up, and then all take turns."""
    seen: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, epoch in contenders.items():
            start = time.perf_counter()
            seen[name].append(epoch() / (time.perf_counter() - start))
    return {name: statistics.median(values[1:]) for name, values in seen.items()}


def microseconds(step: Callable[[], Any], count: int, seconds: float = 0.4) -> float:
    """CPU time for each of the `count` samples that a step makes."""
    step()
    start, made = time.process_time(), 0
    while time.process_time() - start < seconds:
        step()
        made += count
    return (time.process_time() - start) / made * 1e6


def epoch_of(loader: Iterable[Any], key: Any) -> Callable[[], int]:
    """Runs through a loader, reads a value of every batch, and returns the number of samples."""

    def epoch() -> int:
        count = 0
        for batch in loader:
            batch[key][-1].flatten()[-1].item()
            count += len(batch[key])
        return count

    return epoch
