"""Whole recipes on the corpus."""

import numpy as np
from augmenting import assert_same_batch, batch_of, box_around, samples_of
from support import build, build_folder, build_pairs

import reader


def test_detection_recipes_on_coco(corpus, tmp_path):
    root = corpus / "coco/tiny_coco"
    annotations = root / "annotations/instances_val2017.json"
    source = {"type": "coco", "annotations": annotations, "images": root / "val2017"}
    pack = build({"source": source, "storage": "jpeg", "limit": 8}, tmp_path / "p")
    yolo = [
        reader.Resize(None, 320),
        reader.Mosaic(320),
        reader.RandomAffine(10, (0.05, 0.05), (0.5, 1.5), size=320, fill=114),
        reader.RandomApply([reader.MixUp(32)]),
        reader.ColorJitter(0.4, 0, 0.7, 0.015),
    ]
    jitter = [reader.ScaleJitter((320, 320)), reader.RandomCrop(320, pad_if_needed=True)]
    for steps in (yolo, jitter):
        samples = samples_of(pack, [*steps, reader.RandomFlip(), reader.CleanInstances(2, 0.1)])
        assert sum(len(sample["boxes"]) for sample in samples) > 8
        for sample in samples:
            assert sample["image"].shape == (320, 320, 3)
            assert sample["boxes"].tolist() == [box_around(mask) for mask in sample["masks"]]
            assert len(sample["labels"]) == len(sample["annotation_id"]) == len(sample["boxes"])


def test_denoising_on_mayo(corpus, tmp_path):
    members = {d: f"{{patient}}/{d}_3mm_sharp_sorted/{{number}}.IMA" for d in ("quarter", "full")}
    keys = {"storage": "zstd", "normalize": {"window": [-1024, 3072]}}
    pack = build_pairs(corpus / "ct/mayo_ldct_pairs", tmp_path, members, **keys)
    steps = [
        reader.RandomRotation(20, fill=-1024),
        reader.RandomCrop(256),
        reader.RandomRot90(),
        reader.GaussianNoise(sigma=20, fields=["quarter"]),
    ]
    batch = batch_of(pack, steps)
    assert 20 < 4096 * (batch["quarter"] - batch["full"]).std() < 120
    assert_same_batch(batch_of(pack, steps, resident=True), batch, 1.01 / 4096)


def test_hdr_renders(corpus, tmp_path):
    pack = build_folder(corpus / "exr/openexr_images/ScanLines", tmp_path, normalize="log1p")
    steps = [
        reader.RandomResizedCrop(96),
        reader.RandomRotation(30),
        reader.ColorJitter(0.5, 0.5, 0.5, 0.1),
        reader.RandomGamma(),
        reader.GaussianBlur(5),
    ]
    batch = batch_of(pack, steps, [*range(len(pack))] * 4)
    assert np.isfinite(batch["image"].numpy()).all()
    assert_same_batch(batch_of(pack, steps, [*range(len(pack))] * 4, resident=True), batch, 0.01)
