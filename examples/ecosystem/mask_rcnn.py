"""A few training steps of torchvision's Mask R-CNN. First: packer build examples/coco.yaml"""

from itertools import islice
from pathlib import Path

import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

import reader

pack = reader.Pack(Path(__file__).parent.parent / "coco.pack")
augment = [  # large-scale jitter, at a size and a range that suit a CPU and a few steps
    reader.ScaleJitter((128, 128), (0.8, 1.25)),
    reader.RandomCrop(128, pad_if_needed=True),
    reader.RandomHorizontalFlip(),
    reader.CleanInstances(),
]
dataset = reader.Dataset(pack, augment=augment)

# The pack has normalized the images, so the model must not do it again.
model = maskrcnn_resnet50_fpn(
    weights_backbone=None,
    num_classes=max(pack.classes) + 1,
    image_mean=[0, 0, 0],
    image_std=[1, 1, 1],
    min_size=128,
    box_batch_size_per_image=32,
)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
for batch in islice(reader.Loader(dataset, batch_size=2, shuffle=True), 3):
    losses = model(list(batch["image"]), reader.unbatch(batch))
    optimizer.zero_grad()
    sum(losses.values()).backward()
    optimizer.step()
    print({name: round(loss.item(), 3) for name, loss in losses.items()})
