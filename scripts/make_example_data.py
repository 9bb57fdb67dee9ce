"""Draw the small data sets that the recipes in examples/ are built from."""

import json
import sys
from pathlib import Path
from typing import Any

import av
import cv2
import nibabel
import numpy as np
import OpenEXR
import pydicom
from PIL import Image, ImageDraw

SHAPES = {"triangle": 3, "square": 4, "hexagon": 6}


def backdrop(rng: np.random.Generator, height: int, width: int) -> Image.Image:
    corners = rng.integers(40, 200, (3, 3, 3), np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BICUBIC)


def draw_shape(rng: np.random.Generator, picture: Image.Image, corners: int) -> np.ndarray:
    """Draw a regular polygon at a random place, and return its points."""
    radius = rng.uniform(0.1, 0.25) * min(picture.size)
    centre = rng.uniform(radius, np.array(picture.size) - radius)
    angles = rng.uniform(0, 6.3) + np.arange(corners) * 2 * np.pi / corners
    points: np.ndarray = (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round(1)
    colour = tuple(rng.integers(0, 256, 3).tolist())
    ImageDraw.Draw(picture).polygon(points.ravel().tolist(), fill=colour)
    return points


def made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def coco(root: Path, rng: np.random.Generator) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(48):
        height, width = rng.integers(300, 500, 2).tolist()
        picture, name = backdrop(rng, height, width), f"{number:04}.jpg"
        for corners in rng.choice(list(SHAPES.values()), rng.integers(1, 5)).tolist():
            points = draw_shape(rng, picture, corners)
            low, high = points.min(axis=0), points.max(axis=0)
            annotations.append({
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": corners,
                "bbox": [*low, *(high - low)],
                "segmentation": [points.ravel().tolist()],
                "iscrowd": 0,
            })  # fmt: skip
        picture.save(made(root / f"images_{'ab'[number % 2]}" / name), quality=92)
        images.append({"id": number, "file_name": name, "height": height, "width": width})
    categories = [{"id": corners, "name": name} for name, corners in SHAPES.items()]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "instances.json").write_text(json.dumps(content))


def shape_picture(rng: np.random.Generator, corners: int, height: int, width: int) -> Image.Image:
    picture = backdrop(rng, height, width)
    draw_shape(rng, picture, corners)
    return picture


def classes(root: Path, rng: np.random.Generator) -> None:
    for name, corners in SHAPES.items():
        for number in range(12):
            picture = shape_picture(rng, corners, *rng.integers(240, 400, 2).tolist())
            picture.save(made(root / name / f"{number}.png"))


def fruit(root: Path, rng: np.random.Generator) -> None:
    """Easy enough for a small network to learn from a few."""
    colours = {"lemon": (240, 225, 40), "lime": (50, 205, 40), "tomato": (230, 30, 25)}
    for name, colour in colours.items():
        for number in range(20):
            picture = backdrop(rng, 240, 320).convert("L").convert("RGB")
            corner, size = rng.uniform((50, 10), (150, 110)), rng.uniform(70, 120, 2)
            shade = tuple((colour + rng.integers(-15, 16, 3)).tolist())
            ImageDraw.Draw(picture).ellipse([*corner, *(corner + size)], shade)
            picture.save(made(root / name / f"{number}.jpg"), quality=92)


def captions(root: Path, rng: np.random.Generator) -> None:
    rows = []
    for number, (name, corners) in enumerate([*SHAPES.items()] * 4):
        picture = shape_picture(rng, corners, *rng.integers(240, 400, 2).tolist())
        picture.save(made(root / f"{number}.png"))
        rows.append(json.dumps({"file_name": f"{number}.png", "text": f"a drawing of a {name}"}))
    (root / "metadata.jsonl").write_text("\n".join(rows))


def segmentation(root: Path, rng: np.random.Generator) -> None:
    for number in range(8):
        picture, mask = backdrop(rng, 240, 320), Image.new("L", (320, 240))
        for index, corners in enumerate(SHAPES.values(), 1):
            ImageDraw.Draw(mask).polygon(draw_shape(rng, picture, corners).ravel().tolist(), index)
        picture.save(made(root / "images" / f"{number}.jpg"), quality=92)
        mask.save(made(root / "masks" / f"{number}.png"))


def flow(root: Path, rng: np.random.Generator) -> None:
    """A camera that pans over a shape."""
    for number in range(8):
        scene, (x, y) = shape_picture(rng, 4, 140, 180), rng.integers(-8, 9, 2).tolist()
        scene.crop((10, 10, 170, 130)).save(made(root / f"{number}_img1.png"))
        scene.crop((10 - x, 10 - y, 170 - x, 130 - y)).save(root / f"{number}_img2.png")
        cv2.writeOpticalFlow(str(root / f"{number}_flow.flo"), np.full((120, 160, 2), (x, y), "f4"))


def write_exr(path: Path, pixels: np.ndarray) -> None:
    header = {"compression": OpenEXR.ZIP_COMPRESSION}
    OpenEXR.File(header, {"RGB": np.ascontiguousarray(pixels, np.float16)}).write(str(made(path)))


def triplets(root: Path, rng: np.random.Generator) -> None:
    for name, corners in SHAPES.items():
        for number in range(8):
            light = (np.asarray(shape_picture(rng, corners, 128, 128)) / 128) ** 2.2
            write_exr(root / name / f"{number}.exr", light)
    rows = [f"square/{i}.exr,square/{i + 1}.exr,hexagon/{i}.exr" for i in range(7)]
    (root.parent / "triplets.csv").write_text("\n".join(["anchor,positive,negative", *rows]))


def superresolution(root: Path, rng: np.random.Generator) -> None:
    for number in range(4):
        picture = backdrop(rng, 600 + 40 * number, 1000)
        for corners in list(SHAPES.values()) * 8:
            draw_shape(rng, picture, corners)
        picture.save(made(root / f"{number:04}.png"))


def write_slice(path: Path, hounsfield: np.ndarray, series: str, z: float, **tags: Any) -> None:
    file = pydicom.Dataset()
    file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
    file.SeriesInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[series])
    file.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[series, path.name])
    file.ImagePositionPatient, file.ImageOrientationPatient = [0, 0, z], [1, 0, 0, 0, 1, 0]
    file.RescaleSlope, file.RescaleIntercept = 1, -1024
    stored = (hounsfield + 1024).astype(np.int16)
    file.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    file.update(tags)
    file.save_as(made(path), enforce_file_format=True)


def ct(root: Path, rng: np.random.Generator) -> None:
    y, x = np.mgrid[-1:1:512j, -1:1:512j]
    for patient in ("A", "B", "C", "D"):
        for z in range(4):
            body = np.where((x / 0.8) ** 2 + (y / 0.6) ** 2 < 1, 40, -1000)
            for value in (-90, 120, 700):
                cx, cy, radius = *rng.uniform(-0.3, 0.3, 2), rng.uniform(0.05, 0.2)
                body[np.hypot(x - cx, y - cy) < radius] = value
            for dose, noise in (("full", 8), ("quarter", 30)):
                noisy = np.maximum(body + rng.normal(0, noise, body.shape), -1024)
                write_slice(root / patient / dose / f"{z}.dcm", noisy, patient + dose, 3.0 * z)


def volumes(root: Path, rng: np.random.Generator) -> None:
    """CT scans of a ball with a dense core, each with its own size and spacing."""
    for case in range(6):
        spacing = np.array([-1, -1, 2.5]) * rng.uniform(0.8, 1.2)
        x, y, z = np.indices(np.rint(80 / np.abs(spacing)).astype(int))
        places = np.stack([x, y, z], axis=-1) * np.abs(spacing)
        distance = np.linalg.norm(places - rng.uniform(25, 55, 3), axis=-1)
        labels = (distance < 18).astype(np.uint8) + (distance < 8)
        scan = rng.normal(np.array([-100, 60, 300])[labels], 30).astype(np.int16)
        for folder, values in (("imagesTr", scan), ("labelsTr", labels)):
            file = nibabel.Nifti1Image(values, np.diag([*spacing, 1]))
            file.to_filename(made(root / folder / f"ball_{case}.nii.gz"))


def videos(root: Path, rng: np.random.Generator) -> None:
    """A shape that drifts to the left or to the right."""
    for name, step in {"left": -2, "right": 2}.items():
        for number in range(5):
            picture = np.asarray(shape_picture(rng, 4, 128, 160))
            with av.open(made(root / name / f"{number}.mp4"), "w") as file:
                stream = file.add_stream("mpeg4", rate=16, width=160, height=128)
                for at in range(40):
                    frame = av.VideoFrame.from_ndarray(np.roll(picture, step * at, axis=1))
                    file.mux(stream.encode(frame))
                file.mux(stream.encode())


SETS = [
    coco, classes, fruit, captions, segmentation, flow, triplets, superresolution, ct, volumes,
    videos,
]  # fmt: skip

if __name__ == "__main__":
    for make in SETS:
        make(Path(sys.argv[1]) / make.__name__, np.random.default_rng(0))
