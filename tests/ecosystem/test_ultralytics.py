"""Against the real Ultralytics: make test-ecosystem."""

import json
import pickle
import runpy
import shutil
import socket

import cloudpickle
import numpy as np
import pytest
import torch
from bench_ultralytics import in_yolo_layout
from offline_ultralytics import go_offline
from support import build, levels_apart

import reader


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    """Its module with the trainer. No test here may look up a host."""
    asked = []

    def refuse(host, *_, **__):
        asked.append(host)
        raise socket.gaierror

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        go_offline(tmp_path_factory.mktemp("settings"))
        from ultralytics.models.yolo import detect

        yield detect
    torch.use_deterministic_algorithms(False)  # which a trainer turns on
    assert not asked


def test_the_example_learns(detect, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer = runpy.run_path(str(examples / "ecosystem/yolo.py"))["model"].trainer
    results = trainer.read_results_csv()
    losses = np.sum([v for name, v in results.items() if name.startswith("train/")], axis=0)
    assert losses[-3:].mean() < 0.75 * losses[:3].mean()
    assert trainer.model.names == {0: "triangle", 1: "square", 2: "hexagon"}
    assert trainer.validator.seen == len(trainer.test_loader.dataset) > 0
    assert "Mosaic" not in repr(trainer.train_loader.dataset.samples)


@pytest.fixture(scope="module")
def sides(detect, examples, tmp_path_factory):
    """Makes a trainer on a normalized pack, and Ultralytics' own on the same files."""
    root = tmp_path_factory.mktemp("both")
    for folder in ("images_a", "images_b"):
        shutil.copytree(examples / "data/coco" / folder, root / "images", dirs_exist_ok=True)
    data = in_yolo_layout(examples / "data/coco/instances.json", root / "images")
    pack = build(
        {"source": {"type": "yolo", "data": data}, "normalize": "imagenet"}, root / "p.pack"
    )
    ours = reader.ultralytics_trainer(detect.DetectionTrainer, pack.path, pack.path)
    ours = pickle.loads(cloudpickle.dumps(ours))  # as it reaches the ranks of several GPUs

    def make(**arguments):
        given = {"model": "yolo11n.yaml", "data": str(data), "imgsz": 128} | arguments
        trainers = [kind(overrides=given) for kind in (ours, detect.DetectionTrainer)]
        for trainer in trainers:
            trainer.setup_model()
        return trainers

    return make


def test_validation_batches_are_those_of_its_own_loader(sides):
    from ultralytics.data import build_dataloader, build_yolo_dataset

    ours, theirs = sides(imgsz=512)
    square = build_yolo_dataset(theirs.args, theirs.data["val"], 48, theirs.data, mode="val")
    (expected,) = build_dataloader(square, 48, 0, shuffle=False)
    loader = ours.get_dataloader(ours.data["val"], 48, -1, "val")
    (batch,) = loader
    assert ours.data["names"] == theirs.data["names"]
    assert batch["ori_shape"] == list(expected["ori_shape"])
    for key in ("img", "cls", "bboxes", "batch_idx"):
        assert (batch[key].dtype, batch[key].shape) == (expected[key].dtype, expected[key].shape)
    # It rounds the shorter side up, where we round to the nearest pixel.
    assert (batch["img"].float() - expected["img"]).abs().mean() < 1
    assert levels_apart(batch["batch_idx"], expected["batch_idx"]) == 0
    assert levels_apart(batch["cls"], expected["cls"]) == 0
    assert levels_apart(batch["bboxes"], expected["bboxes"]) < 1.5 / 512
    scales, pads = np.abs(np.subtract(batch["ratio_pad"], expected["ratio_pad"])).swapaxes(0, 1)
    assert max((scales * batch["ori_shape"]).max(), pads.max()) < 1.001  # pixels
    for own, other in zip(loader.dataset.labels, square.labels, strict=True):
        assert levels_apart(own["bboxes"], other["bboxes"]) < 1e-4


def test_its_validator_finds_the_annotations_again(detect, examples, tmp_path):
    """From a stretched pack, for a model that gives the file's boxes at the batch's scale."""
    pack, coco = (
        examples / "coco.pack",
        json.loads((examples / "data/coco/instances.json").read_text()),
    )
    kind = reader.ultralytics_trainer(detect.DetectionTrainer, pack, pack)
    trainer = kind(
        overrides={"model": "yolo11n.yaml", "imgsz": 160, "save_json": True, "plots": False}
    )
    trainer.setup_model()
    trainer.set_model_attributes()
    trainer.test_loader = trainer.get_dataloader("val", 48, -1, "val")
    validator, predictions = trainer.get_validator(), []
    validator.data, validator.device = trainer.data, trainer.device
    validator.init_metrics(trainer.model)
    for image in coco["images"]:
        own = [a for a in coco["annotations"] if a["image_id"] == image["id"]]
        corners = torch.tensor([a["bbox"] for a in own]).view(-1, 2, 2).cumsum(1)
        scale = torch.tensor([160 / image["width"], 128 / image["height"]])
        predictions.append({
            "bboxes": (corners * scale + torch.tensor([0, 16])).flatten(1),
            "cls": torch.tensor([[3, 4, 6].index(a["category_id"]) for a in own]).float(),
            "conf": torch.ones(len(own)),
        })  # fmt: skip
    validator.update_metrics(predictions, validator.preprocess(next(iter(trainer.test_loader))))
    validator.metrics.process()
    assert validator.metrics.box.map > 0.99
    saved = [found["bbox"] for found in validator.jdict]
    assert levels_apart(saved, [a["bbox"] for a in coco["annotations"]]) < 0.01


@pytest.mark.parametrize("closed", [False, True])
def test_training_batches_resemble_its_own(sides, closed):
    measured, borders = [], []
    for trainer in sides(hsv_v=0):  # so that the border keeps its value
        trainer.train_loader = trainer.get_dataloader(trainer.data["train"], 16, -1)
        if closed:
            trainer._close_dataloader_mosaic()
            trainer.train_loader.reset()
        batches = []
        for trainer.epoch in range(12):
            batches += trainer.train_loader
        boxes, images = (torch.cat([b[key] for b in batches]) for key in ("bboxes", "img"))
        borders.append((images == 114).all(1).float().mean((1, 2)))
        measured.append([len(boxes), *boxes.mean(0), *boxes.std(0)])
    np.testing.assert_allclose(*measured, rtol=0.1)
    difference = borders[0] - borders[1]
    assert difference.mean().abs() < 4 * difference.std() / len(difference) ** 0.5


def test_a_run_with_plots_and_class_weights_resumes(detect, examples, tmp_path):
    from ultralytics import YOLO

    def interrupt(trainer):
        raise InterruptedError

    dataset = reader.Dataset(examples / "coco.pack").select(range(8))
    kind = reader.ultralytics_trainer(detect.DetectionTrainer, dataset, dataset)
    model = YOLO("yolo11n.yaml")
    model.add_callback("on_model_save", interrupt)
    with pytest.raises(InterruptedError):
        model.train(trainer=kind, imgsz=64, epochs=2, cls_pw=1.0, save_txt=True, project=tmp_path)
    counts = np.unique(np.concatenate(dataset.column("labels")), return_counts=True)[1]
    assert model.trainer.get_class_counts().tolist() == counts.tolist()
    resumed = YOLO(model.trainer.last)
    resumed.train(trainer=kind, resume=True)
    assert resumed.trainer.read_results_csv()["epoch"] == [1, 2]
    assert {"labels.jpg", "val_batch0_labels.jpg"} <= {p.name for p in tmp_path.glob("*/*.jpg")}
    with pytest.raises(FileNotFoundError, match="read-from-a-pack"):
        resumed.val()
