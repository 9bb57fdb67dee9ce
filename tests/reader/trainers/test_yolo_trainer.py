"""`ultralytics_trainer` on a stand-in. tests/ecosystem has the real trainer."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import build_coco, labelled, levels_apart, one_image, save, shapes_coco

import reader

DEFAULTS = {
    "imgsz": 64, "workers": 0, "seed": 0, "compile": False, "classes": None, "single_cls": False,
    "mosaic": 1.0, "mixup": 0.0, "degrees": 0.0, "translate": 0.1, "scale": 0.5, "shear": 0.0,
    "hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4, "fliplr": 0.5, "flipud": 0.0,
}  # fmt: skip
STILL = dict.fromkeys(["translate", "scale", "hsv_h", "hsv_s", "hsv_v", "fliplr"], 0)


class DetectionTrainer:
    get_dataloader = None

    def __init__(self, folder, **arguments):
        self.args, self.save_dir = SimpleNamespace(**DEFAULTS | arguments), folder
        self.data = self.get_dataset()


@pytest.fixture
def loaders(tmp_path):
    def make(train, validation=None, **arguments):
        kind = reader.ultralytics_trainer(DetectionTrainer, train, validation or train)
        trainer = kind(tmp_path / "run", **arguments)
        modes = "train", "val"
        return trainer, *(trainer.get_dataloader(trainer.data[m], 20, -1, m) for m in modes)

    return make


def corners(shares, height, width):
    x, y, w, h = np.asarray(shares).T
    return np.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2], 1) * ([width, height] * 2)


def test_validation_leads_back_to_the_annotations(shapes, loaders, tmp_path):
    """The pack is stretched and normalized, has the labels 3, 7 and 9, and all 9s are crowds."""
    coco, (trainer, _, loader) = shapes_coco(tmp_path), loaders(shapes, imgsz=96)
    (batch,) = loader
    assert trainer.data["names"] == {0: "cat", 1: "dog", 2: "ox"}
    assert json.loads((tmp_path / "run/data.yaml").read_text())["names"] == ["cat", "dog", "ox"]
    assert (batch["img"].dtype, batch["img"].shape) == (torch.uint8, (20, 3, 96, 96))
    assert (batch["img"][:, :, :12] == 114).all()
    for i, image in enumerate(coco["images"]):
        own = [a for a in coco["annotations"] if a["image_id"] == image["id"] and not a["iscrowd"]]
        expected = np.reshape([a["bbox"] for a in own], (-1, 2, 2)).cumsum(1).reshape(-1, 4)
        size, rows = (image["height"], image["width"]), batch["batch_idx"] == i
        (scale_y, scale_x), pad = batch["ratio_pad"][i]
        back = (corners(batch["bboxes"][rows], 96, 96) - pad * 2) / ([scale_x, scale_y] * 2)
        listed = loader.dataset.labels[i]
        for boxes in (back, corners(listed["bboxes"], *size)):
            np.testing.assert_allclose(boxes, expected, atol=1e-3)
        assert batch["cls"][rows].tolist() == listed["cls"].tolist() == [[0], [1]][: len(own)]
        assert (batch["ori_shape"][i], batch["im_file"][i]) == (size, image["file_name"])


@pytest.fixture(scope="module")
def white(tmp_path_factory):
    """Twenty times a black picture with one white box."""
    root = tmp_path_factory.mktemp("white")
    coco, pixels = (
        one_image(root, [{"bbox": [8, 10, 24, 20]}], (48, 64)),
        np.zeros((48, 64, 3), "u1"),
    )
    pixels[10:30, 8:32] = 255
    save(root / "images/a.png", pixels)
    return reader.Dataset(build_coco(root, coco, normalize="unit")).select([0] * 20)


def test_boxes_lie_on_their_objects_until_the_mosaic_closes_and_after(white, loaders):
    _, loader, _ = loaders(white, hsv_v=0, flipud=0.5)
    (tiled,) = loader
    early = iter(loader)  # as the trainer does
    loader.dataset.close_mosaic(hyp=None)
    loader.reset()
    (alone,) = early
    assert len(tiled["cls"]) > 20 == len(alone["cls"])
    for batch in (tiled, alone):
        boxes = corners(batch["bboxes"], 64, 64).round().astype(int)
        for owner, (x1, y1, x2, y2) in zip(batch["batch_idx"].int(), boxes, strict=True):
            assert (batch["img"][owner, :, y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] > 200).all()
    areas = alone["bboxes"][:, 2:].prod(1) * 64 * 64
    assert levels_apart((alone["img"][:, 0] > 200).sum((1, 2)) / areas, np.ones(20)) < 0.25


def test_the_arguments_choose_the_steps(white, loaders):
    def batch(**arguments):
        return next(iter(loaders(white, **STILL | {"mosaic": 0} | arguments)[1]))

    box = torch.tensor([[20, 28, 24, 20]] * 20) / 64
    assert levels_apart(batch()["bboxes"], box) < 1e-6
    assert levels_apart(batch(fliplr=1)["bboxes"][:, 0], 1 - box[:, 0]) < 1e-6
    assert levels_apart(batch(flipud=1)["bboxes"][:, 1], 1 - box[:, 1]) < 1e-6
    assert levels_apart(batch(scale=(0.5, 0.5))["bboxes"][:, 2:], box[:, 2:] / 2) < 1e-6
    assert 0.05 < levels_apart(batch(translate=0.1)["bboxes"], box) < 0.11
    for turn in ("degrees", "shear"):
        assert (batch(**{turn: 20})["bboxes"][:, 2:] > box[:, 2:]).all()
    assert len(batch(mixup=1)["cls"]) == 40
    assert batch(hsv_v=0.5)["img"].amax((1, 2, 3)).min() < 200
    unmoved = (batch(mosaic=0.5)["img"] == batch()["img"]).flatten(1).all(1)
    assert 4 < unmoved.sum() < 16


def test_an_epoch_follows_from_its_number_and_the_seed(shapes, loaders):
    def order(epoch, **arguments):
        trainer, loader, _ = loaders(shapes, **arguments)
        trainer.epoch = epoch
        return next(iter(loader))["im_file"]

    assert order(3) == order(3, workers=2) != order(4) != order(4, seed=1)
    assert len(set(order(0))) == 20


def test_ranks_share_the_samples(shapes, loaders, monkeypatch):
    """In training, each takes three steps."""
    trainer, seen = loaders(shapes)[0], {"train": [], "val": []}
    for rank in range(3):
        monkeypatch.setattr("reader.trainers.yolo_trainer.placement", lambda *_, r=rank: (r, 3))
        for mode, shares in seen.items():
            loader = trainer.get_dataloader(mode, 3, 0, mode)
            shares.append([path for batch in loader for path in batch["im_file"]])
        assert seen["val"][-1] == [f"{i}.png" for i in loader.sampler]
    assert [[*map(len, shares)] for shares in seen.values()] == [[7, 7, 7], [7, 7, 6]]
    assert [len(set().union(*shares)) for shares in seen.values()] == [20, 20]


def test_classes_are_matched_by_name_and_can_be_chosen(shapes, loaders, tmp_path):
    def classes(*datasets, **arguments):
        return next(iter(loaders(*datasets, **arguments)[2]))["cls"].flatten().tolist()

    other = build_coco(tmp_path, one_image(tmp_path, [{}], categories=[{"id": 1, "name": "dog"}]))
    assert classes(shapes, other) == [1]
    assert classes(shapes, classes=[1]) == [1] * 10
    assert classes(shapes, single_cls=True) == [0] * 25
    assert classes(shapes, reader.Mixture([reader.Dataset(other)] * 2)) == [1, 1]
    with pytest.raises(reader.PackError, match="have the class 'cat', and the training"):
        loaders(other, shapes)


def test_refusals(shapes, loaders, tmp_path):
    for name, value in {"perspective": 1e-4, "rect": True, "fraction": 0.5, "task": "pose"}.items():
        with pytest.raises(reader.PackError, match=f"needs {name}=.*, not {value!r}"):
            loaders(shapes, **{name: value})
    with pytest.raises(reader.PackError, match="without augment="):
        loaders(reader.Dataset(shapes, augment=[reader.RandomFlip()]))
    with pytest.raises(reader.PackError, match="has no 'boxes'"):
        loaders(labelled(tmp_path, [0, 1]))
    coco = one_image(tmp_path, [{}])
    save(tmp_path / "images/a.png", np.full((40, 60), 999, np.uint16))
    with pytest.raises(reader.PackError, match="takes 8-bit pictures"):
        loaders(build_coco(tmp_path, coco))
    with pytest.raises(TypeError, match="takes the class DetectionTrainer"):
        reader.ultralytics_trainer(shapes, shapes, shapes)
