"""Lightning on two ranks. First: packer build examples/classes.yaml

torchrun --nproc-per-node 2 examples/ecosystem/lightning_ddp.py FOLDER [CHECKPOINT]
"""

import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import reader


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.head = torch.nn.Linear(3, 3)

    def train_dataloader(self) -> reader.Loader:
        # Made here, once the ranks exist. Lightning saves its state in every checkpoint.
        pack = Path(__file__).parent.parent / "classes.pack"
        return reader.Loader(reader.Dataset(pack, augment=[reader.RandomCrop(64)]), 3, shuffle=True)

    def training_step(self, batch: dict[str, torch.Tensor], _: int) -> torch.Tensor:
        sys.stdout.write(f"step {self.global_step} {self.global_rank} {' '.join(batch['path'])}\n")
        sys.stdout.flush()
        scores = self.head(batch["image"].mean(dim=(2, 3)))
        return torch.nn.functional.cross_entropy(scores, batch["label"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


if __name__ == "__main__":
    saver = ModelCheckpoint(sys.argv[1], "{step}", every_n_train_steps=2, save_top_k=-1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        callbacks=[saver],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Classifier(), ckpt_path=sys.argv[2] if len(sys.argv) > 2 else None)
