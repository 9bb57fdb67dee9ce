"""`prepare_trainer` on a stand-in. tests/ecosystem has the real Trainer."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import build_folder, noise, save
from torch.utils.data import DataLoader

import packer
import reader
from reader.datasets.base import BatchReader


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    for i in range(6):
        save(root / f"data/{i % 3}/{i}.png", noise(16, 16 + i, 3, seed=i))
    return build_folder(root / "data", root, normalize="imagenet")


def default_data_collator(features):
    raise AssertionError("it should have been replaced")


def prepared(dataset, smoothing=0.0, **given):
    trainer = SimpleNamespace(
        args=SimpleNamespace(remove_unused_columns=True, label_smoothing_factor=smoothing),
        model=SimpleNamespace(forward=lambda pixel_values, labels=None: None),
        label_names=["labels"],
        data_collator=default_data_collator,
        compute_loss_func=None,
        train_dataset=dataset,
    )
    vars(trainer).update(given)
    return reader.prepare_trainer(trainer)


def whole(dataset):
    collator = pickle.loads(pickle.dumps(prepared(dataset).data_collator))
    return next(iter(DataLoader(dataset, len(dataset), collate_fn=collator)))


def test_a_batch_is_read_at_once_under_the_models_names(pack, monkeypatch):
    dataset = reader.Dataset(pack, augment=[reader.CenterCrop(16)]).select([4, 0, 2])
    images = torch.stack([dataset[i]["image"] for i in range(3)])
    monkeypatch.delattr(BatchReader, "_samples")  # the way of one sample at a time
    batch = whole(dataset)
    assert batch.keys() == {"pixel_values", "labels"}
    assert torch.equal(batch["pixel_values"], images)
    assert batch["labels"].tolist() == [2, 0, 1]
    trainer = prepared(dataset)
    assert (trainer.args.remove_unused_columns, trainer.compute_loss_func) == (False, None)


def test_a_mask_is_the_labels_unless_there_is_a_label_too(tmp_path):
    mask = noise(8, 8) % 3
    sample = {"image": np.ones((8, 8, 3), np.float32), "mask": mask, "label": 1}
    packer.write([sample], tmp_path / "p", fields={n: {"kind": n} for n in ("image", "mask")})
    assert whole(reader.Dataset(tmp_path / "p", ["image", "mask"]))["labels"].tolist() == [
        mask.tolist()
    ]
    with pytest.raises(reader.PackError, match="label and mask could both be labels"):
        whole(reader.Dataset(tmp_path / "p"))


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_mixed_labels_get_cross_entropy(pack, smoothing):
    steps = [reader.CenterCrop(16), reader.RandomApply([reader.CutMix()])]
    dataset = reader.Dataset(pack, augment=steps).select(range(6))
    loss, logits = prepared(dataset, smoothing).compute_loss_func, torch.randn(6, 3)
    shares, plain = whole(dataset)["labels"], torch.arange(6) % 3
    for labels, rows in ((shares, shares), (plain, torch.eye(3)[plain])):
        expected = -((rows * (1 - smoothing) + smoothing / 3) * logits.log_softmax(1)).sum() / 6
        torch.testing.assert_close(loss({"logits": logits}, labels), expected)
        accumulated = [
            loss((logits[at],), labels[at], labels.numel()) for at in (np.s_[:4], np.s_[4:])
        ]
        torch.testing.assert_close(sum(accumulated), expected)


def test_the_users_own_functions_stay(pack):
    dataset = reader.Dataset(pack, augment=[reader.CenterCrop(16), reader.MixUp()])
    trainer = prepared(dataset, data_collator=list, compute_loss_func=max)
    assert (trainer.data_collator, trainer.compute_loss_func) == (list, max)
    assert not trainer.args.remove_unused_columns


def test_what_a_model_cannot_take_is_refused(pack, shapes):
    for dataset, message in [
        (reader.Dataset(pack), "pictures of one size"),
        (reader.Dataset(pack, augment=[reader.CenterCrop(16)], normalize=False), "uint8 pixels"),
        (reader.Dataset(shapes), "'labels' differs in length.*data_collator of your own"),
    ]:
        with pytest.raises(reader.PackError, match=message):
            whole(dataset)
    with pytest.raises(TypeError, match="takes a Trainer"):
        reader.prepare_trainer(reader.Dataset(pack))
