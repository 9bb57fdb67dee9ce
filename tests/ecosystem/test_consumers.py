"""Against the real libraries: make test-ecosystem."""

import ast
import math
import runpy

import numpy as np
import pytest
import torch
from PIL import Image
from servers import torchrun
from support import ROOT, build, build_folder, levels_apart
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2
from transformers import DetrForObjectDetection, DetrImageProcessor

import reader


def test_mask_rcnn_trains(examples, capsys):
    runpy.run_path(str(examples / "ecosystem/mask_rcnn.py"))
    steps = [ast.literal_eval(line) for line in capsys.readouterr().out.splitlines()]
    assert len(steps) == 3
    assert all(0 < step["loss_mask"] <= sum(step.values()) < math.inf for step in steps)


def test_v2_moves_fields_as_augment_does(shapes):
    crop, names = [reader.ToTVTensors(shapes), v2.CenterCrop((44, 60))], ["image", "masks", "boxes"]
    flipped = v2.Compose([*crop, v2.RandomHorizontalFlip(1)])
    wrapped = reader.Dataset(shapes, names, transform=flipped)[3]
    ours = reader.Dataset(shapes, augment=[reader.CenterCrop((44, 60)), reader.RandomFlip(1)])[3]
    for name in names:
        assert levels_apart(wrapped[name], ours[name]) < 1e-4
    with pytest.raises(ValueError, match="does not swap the left and right points"):
        reader.Dataset(shapes, transform=flipped)
    wrapped = reader.Dataset(shapes, transform=v2.Compose(crop))[3]
    ours = reader.Dataset(shapes, augment=[reader.CenterCrop((44, 60))])[3]
    assert levels_apart(wrapped["keypoints"][:, 1], ours["keypoints"][:, 1, :2]) < 1e-4


@pytest.mark.parametrize("real", [False, True])
def test_a_folder_pack_equals_image_folder(request, examples, tmp_path, real):
    root = (
        request.getfixturevalue("corpus") / "classes/hymenoptera/val"
        if real
        else examples / "data/classes"
    )
    for resize, steps, levels in [
        (None, [], 0),
        ({"short_side": 224}, [v2.Resize(224)], 1),
        ({"size": [99, 99], "fit": "crop"}, [v2.Resize(99), v2.CenterCrop(99)], 1),
    ]:
        pack, theirs = (
            build_folder(root, tmp_path, resize=resize),
            ImageFolder(root, v2.Compose([*steps, np.asarray])),
        )
        assert pack.classes == dict(enumerate(theirs.classes))
        ours = {str(root / sample["path"]): sample for sample in pack}
        for (path, _), (pixels, label) in zip(theirs.samples, theirs, strict=True):
            assert ours[path]["label"] == label
            assert levels_apart(ours[path]["image"], pixels) <= levels


def test_lightning_resumes_where_it_stopped(examples, tmp_path):
    def steps(*checkpoint):
        printed = torchrun(
            examples / "ecosystem/lightning_ddp.py", 2, tmp_path / str(len(checkpoint)), *checkpoint
        )
        lines = [line.split()[1:] for line in printed.splitlines() if line.startswith("step ")]
        return sorted((int(step), rank, paths) for step, rank, *paths in lines)

    whole = steps()
    epochs = [[path for _, _, paths in whole[at : at + 12] for path in paths] for at in (0, 12, 24)]
    assert [len(set(epoch)) for epoch in epochs] == [36] * 3
    assert epochs[0] != epochs[1] != epochs[2]
    for step in (8, 12):  # in the middle of an epoch, and at its end
        assert steps(tmp_path / f"0/step={step}.ckpt") == whole[2 * step :]


def test_metric_learning(examples, capsys):
    runpy.run_path(str(examples / "ecosystem/metric_learning.py"))
    lines = [line.split(" loss ") for line in capsys.readouterr().out.splitlines()]
    assert [counts for counts, _ in lines] == ["[4, 4]"] * 6
    assert all(0 < float(loss) < 3 for _, loss in lines)


@pytest.fixture
def validation(corpus):
    root = corpus / "coco/tiny_coco"
    source = {
        "type": "coco",
        "annotations": root / "annotations/instances_val2017.json",
        "images": root / "val2017",
    }
    return source, runpy.run_path(str(ROOT / "examples/ecosystem/detr.py"))


@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_a_packs_own_boxes_score_one(validation, tmp_path, fit):
    source, detr = validation
    found = []
    for s in reader.Dataset(
        build({"source": source, "resize": {"size": [320, 400], "fit": fit}}, tmp_path)
    ):
        found += detr["results"](
            int(s["image_id"]),
            reader.to_original(s["boxes"], s),
            s["labels"],
            torch.ones(len(s["boxes"])),
        )
    assert detr["average_precision"](source["annotations"], found) == pytest.approx(1)


@pytest.mark.timeout(900)
@torch.inference_mode()
def test_detr_scores_as_with_its_own_processor(validation, tmp_path):
    """At half of DETR's usual size on both sides, which takes a quarter of the time."""
    source, detr = validation
    pack = build(
        {"source": source, "resize": {"short_side": 400, "max_side": 666}, "normalize": "imagenet"},
        tmp_path,
    )
    model = DetrForObjectDetection.from_pretrained(detr["NAME"])
    processor = DetrImageProcessor.from_pretrained(
        detr["NAME"], size={"shortest_edge": 400, "longest_edge": 666}
    )
    theirs = []
    for path, image_id in zip(pack.column("path"), pack.column("image_id").tolist(), strict=True):
        photo = Image.open(source["images"] / path).convert("RGB")
        (detected,) = processor.post_process_object_detection(
            model(**processor(photo, return_tensors="pt")), 0, [photo.size[::-1]]
        )
        theirs += detr["results"](
            image_id, detected["boxes"], detected["labels"], detected["scores"]
        )
    expected, ours = (
        detr["average_precision"](source["annotations"], found)
        for found in (theirs, detr["detect"](pack.path))
    )
    print(f"AP {ours:.4f} from the pack, {expected:.4f} from the processor")
    assert expected > 0.3
    assert ours == pytest.approx(expected, abs=0.02)
