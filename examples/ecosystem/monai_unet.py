"""3-D segmentation with MONAI's UNet. First: packer build examples/volumes.yaml"""

from pathlib import Path

import torch
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

import packer
import reader

PATCH = (32, 32, 32)
steps = [
    reader.RandomCrop((80, 80, 80), padding=24, foreground=0.5, fill=-100),
    reader.RandomAffine(20, scale=(0.85, 1.2), size=PATCH, fill=-100),
    reader.RandomFlip(0.5, 0.5, depth=0.5),
    reader.GaussianNoise(sigma=10),
]
dataset = reader.Dataset(Path(__file__).parent.parent / "volumes.pack")
train, validation = reader.split(dataset, [5, 1])
patches = train.augmented(steps).select(list(range(len(train))) * 80)

torch.manual_seed(0)
model = UNet(3, 1, len(dataset.classes), channels=(8, 16, 32), strides=(2, 2), num_res_units=1)
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
criterion = DiceCELoss(to_onehot_y=True, softmax=True)
for batch in reader.Loader(patches, batch_size=4, shuffle=True):
    mask = batch["mask"].masked_fill(batch["mask"] == 255, 0)  # outside the scan
    loss = criterion(model(batch["image"]), mask[:, None])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.eval()
for sample in validation:
    with torch.no_grad():
        scores = sliding_window_inference(sample["image"][None], PATCH, 4, model)
    packer.save_volume(scores[0].argmax(0), sample, f"predicted/{sample['case']}.nii.gz")
    print(f"loss {loss.item():.2f}, wrote predicted/{sample['case']}.nii.gz")
