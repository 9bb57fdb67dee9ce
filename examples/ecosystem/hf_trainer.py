"""Hugging Face's Trainer with MixUp, on a tiny ViT. First: packer build examples/fruit.yaml"""

from pathlib import Path

from transformers import (
    EvalPrediction,
    Trainer,
    TrainingArguments,
    ViTConfig,
    ViTForImageClassification,
    set_seed,
)

import reader


def accuracy(result: EvalPrediction) -> dict[str, float]:
    return {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()}


dataset = reader.Dataset(Path(__file__).parent.parent / "fruit.pack")
train, validation = reader.split(dataset, [0.8, 0.2])
train = train.augmented([reader.RandomResizedCrop(32, scale=(0.6, 1)), reader.MixUp(0.2)])
validation = validation.augmented([reader.Resize(32), reader.CenterCrop(32)])

set_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "patch_size": 8}
config = ViTConfig(image_size=32, num_hidden_layers=1, id2label=dataset.classes, **sizes)
trainer = Trainer(
    ViTForImageClassification(config),
    TrainingArguments("runs", num_train_epochs=10, learning_rate=3e-3, logging_strategy="epoch"),
    train_dataset=train,
    eval_dataset=validation,
    compute_metrics=accuracy,
)
trainer = reader.prepare_trainer(trainer)
trainer.train()
print(trainer.evaluate())
