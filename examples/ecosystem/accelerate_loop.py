"""accelerate, with accumulated gradients. First: packer build examples/classes.yaml

python examples/ecosystem/accelerate_loop.py, or the same under torchrun or accelerate launch
"""

from pathlib import Path

import torch
from accelerate import Accelerator

import reader

accelerator = Accelerator(gradient_accumulation_steps=4)
pack = Path(__file__).parent.parent / "classes.pack"
steps = [reader.RandomResizedCrop(32, scale=(0.7, 1)), reader.RandomHorizontalFlip()]
train = reader.Loader(reader.Dataset(pack, augment=steps), 4, shuffle=True)
check = reader.Loader(reader.Dataset(pack, augment=[reader.Resize((32, 32))]), 5)

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.AdaptiveMaxPool2d(2),
    torch.nn.Flatten(), torch.nn.Linear(64, 3),
)  # fmt: skip
optimizer = torch.optim.Adam(model.parameters(), 0.01)
model, optimizer, train, check = accelerator.prepare(model, optimizer, train, check)

for epoch in range(15):
    for batch in train:
        with accelerator.accumulate(model):
            loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
    losses = []
    for batch in check:
        with torch.no_grad():
            scores = model(batch["image"])
        each = torch.nn.functional.cross_entropy(scores, batch["label"], reduction="none")
        losses += accelerator.gather_for_metrics(each).tolist()
    accelerator.print(f"epoch {epoch}: {len(losses)} samples, loss {sum(losses) / len(losses):.3f}")
accelerator.end_training()
