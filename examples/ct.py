"""CT pairs held on the device. First: packer build examples/ct.yaml"""

from pathlib import Path

import torch

import reader

dataset = reader.Dataset(Path(__file__).with_suffix(".pack"))
train, validation = reader.split(dataset, [0.75, 0.25], by="patient")
device = "cuda" if torch.cuda.is_available() else "cpu"
for batch in reader.Loader(train, batch_size=4, shuffle=True, device=device, resident=True):
    noise = dataset.denormalize(batch["low"], "low", batch)
    noise -= dataset.denormalize(batch["full"], "full", batch)
    print(tuple(batch["low"].shape), batch["patient"], f"noise {noise.std():.0f} HU")
