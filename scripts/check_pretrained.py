"""Whether a pretrained model sees and says from a pack what it does from timm's own transform.

    python scripts/check_pretrained.py COCO

COCO is a folder with JPEG photos at any depth. The model is downloaded at the first run.
"""

import argparse
import math
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps

import packer
import reader


def recipes(config: dict) -> dict[str, dict]:
    short_side = math.floor(config["input_size"][-1] / config["crop_pct"])
    own = {"short_side": short_side, "filter": config["interpolation"]}
    return {
        "full size, raw": {},
        "full size, compact": {"storage": "compact"},
        "full size, jpeg": {"storage": "jpeg"},
        f"short side {short_side}, {own['filter']}, raw": {"resize": own},
        f"short side {short_side}, {own['filter']}, compact": {"resize": own, "storage": "compact"},
        f"short side {short_side}, {own['filter']}, jpeg": {"resize": own, "storage": "jpeg"},
        f"short side {short_side}, bilinear, raw": {"resize": {"short_side": short_side}},
        "short side 256, bicubic, raw": {"resize": {"short_side": 256, "filter": "bicubic"}},
        "short side 256, bilinear, raw": {"resize": {"short_side": 256}},
    }


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    arguments = parser.parse_args()
    model = timm.create_model(arguments.model, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    transform = timm.data.create_transform(**config)
    paths = sorted(p.relative_to(arguments.coco).as_posix() for p in arguments.coco.rglob("*.jpg"))
    photos = (ImageOps.exif_transpose(Image.open(arguments.coco / path)) for path in paths)
    expected = torch.stack([transform(photo.convert("RGB")) for photo in photos])
    classes, level = model(expected).argmax(1), torch.tensor(config["std"]).view(3, 1, 1) * 255
    source = {"type": "folder", "root": arguments.coco, "files": paths, "labels": "none"}
    print(f"{len(paths)} photos, {arguments.model}")
    print("| Pack | Largest difference in levels | timm's own class |\n|---|---|---|")
    for name, keys in recipes(config).items():
        with tempfile.TemporaryDirectory() as folder:
            built = packer.build({"source": source, "channels": "rgb", **keys}, f"{folder}/p")
            dataset = reader.Dataset(built["output"], ["image", "path"], transform)
            read = {sample["path"]: sample["image"] for sample in dataset}
        images = torch.stack([read[path] for path in paths])
        apart = ((images - expected) * level).abs().max()
        same = (model(images).argmax(1) == classes).float().mean()
        print(f"| {name} | {apart:.0f} | {same:.0%} |", flush=True)


if __name__ == "__main__":
    main()
