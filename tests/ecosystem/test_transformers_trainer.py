"""Against the real Trainer of Hugging Face: make test-ecosystem."""

import runpy

import numpy as np
import pytest
import torch
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification

import packer
import reader
from reader.datasets.base import BatchReader

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory'")


def test_the_example_learns_on_the_fast_path(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(BatchReader, "_samples")  # the way of one sample at a time
    trainer = runpy.run_path(str(examples / "ecosystem/hf_trainer.py"))["trainer"]
    losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
    assert losses[-1] < losses[0] / 2
    assert trainer.state.log_history[-1]["eval_accuracy"] >= 0.9
    assert trainer.model.config.problem_type != "multi_label_classification"


def written(folder, labels):
    pixels = np.random.default_rng(0).random((len(labels), 8, 8, 3), np.float32)
    samples = [{"image": x, "label": y} for x, y in zip(pixels, labels, strict=True)]
    packer.write(samples, folder / "p.pack", fields={"image": {"kind": "image"}})
    return reader.Dataset(folder / "p.pack")


def trainer_of(dataset, folder, **arguments):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "patch_size": 4}
    config = ViTConfig(
        image_size=8, num_hidden_layers=1, num_labels=3, initializer_range=0.5, **sizes
    )
    arguments = TrainingArguments(
        folder / "runs", save_strategy="no", disable_tqdm=True, **arguments
    )
    return Trainer(ViTForImageClassification(config), arguments, train_dataset=dataset)


@pytest.mark.parametrize(
    ("steps", "smoothing"), [([], 0), ([reader.MixUp()], 0), ([reader.CutMix()], 0.1)]
)
def test_a_step_is_that_of_a_plain_loop_with_cross_entropy(tmp_path, steps, smoothing):
    """Over two accumulated batches, of 8 and of 4 samples."""
    dataset = written(tmp_path, [0, 1, 2] * 4)
    sgd = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "max_steps": 1}
    options = {"gradient_accumulation_steps": 2, "label_smoothing_factor": smoothing}
    trainer = reader.prepare_trainer(
        trainer_of(dataset.augmented(steps), tmp_path, **sgd, **options)
    )
    collator, seen = trainer.data_collator, []
    trainer.data_collator = lambda samples: seen.append(collator(samples)) or seen[-1]
    loss = trainer.train().training_loss

    model = trainer_of(dataset, tmp_path).model
    pixels, labels = (
        torch.cat([batch[key] for batch in seen]) for key in ("pixel_values", "labels")
    )
    assert labels.shape == ((12, 3) if steps else (12,))
    criterion = torch.nn.CrossEntropyLoss(label_smoothing=smoothing)
    expected = criterion(model(pixels).logits, labels)
    expected.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(trainer.model.state_dict(), model.state_dict())

    (batch,), result = reader.Loader(dataset, 12), trainer.predict(dataset)
    logits = model(batch["image"]).logits.detach()
    np.testing.assert_allclose(result.predictions, logits, atol=1e-4)
    assert result.label_ids.tolist() == [0, 1, 2] * 4
    expected = criterion(logits, batch["label"])
    assert result.metrics["test_loss"] == pytest.approx(expected.item(), rel=1e-4)


def test_several_labels_stay_a_multi_label_task_also_from_workers(tmp_path):
    dataset = written(tmp_path, np.float32([[1, 0, 1], [0, 1, 1]] * 4)).augmented([reader.MixUp()])
    trainer = trainer_of(dataset, tmp_path, max_steps=1, dataloader_num_workers=1)
    reader.prepare_trainer(trainer).train()
    assert trainer.model.config.problem_type == "multi_label_classification"


@pytest.mark.parametrize("transform", [None, dict])
def test_an_unprepared_trainer_says_what_to_write(tmp_path, transform):
    dataset = reader.Dataset(written(tmp_path, [0, 1, 2]).pack, transform=transform)
    with pytest.raises(reader.PackError, match=r"trainer = reader.prepare_trainer\(trainer\)"):
        trainer_of(dataset.select([0, 1]), tmp_path).train()


def test_a_transform_that_names_the_models_inputs_needs_no_more(tmp_path):
    def renamed(sample):
        return {"pixel_values": sample["image"], "labels": sample["label"]}

    dataset = reader.Dataset(written(tmp_path, [0, 1, 2]).pack, transform=renamed)
    assert trainer_of(dataset, tmp_path, max_steps=1).train().training_loss > 0
