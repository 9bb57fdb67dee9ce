"""pytorch-metric-learning with either sampler. First: packer build examples/triplets.yaml"""

from pathlib import Path

import torch
from pytorch_metric_learning import losses, miners, samplers

import reader

dataset = reader.Dataset(Path(__file__).parent.parent / "triplets.pack")
ours = reader.ClassBalancedSampler(dataset, classes=2, samples=4)
theirs = samplers.MPerClassSampler(dataset.column("label"), 4, 8, length_before_new_iter=24)

model = torch.nn.Sequential(torch.nn.AvgPool2d(16), torch.nn.Flatten(), torch.nn.Linear(192, 16))
optimizer = torch.optim.Adam(model.parameters())
miner, criterion = miners.BatchHardMiner(), losses.TripletMarginLoss()
for loader in (
    reader.Loader(dataset, batch_sampler=ours),
    reader.Loader(dataset, 8, sampler=theirs),
):
    for batch in loader:
        embeddings, labels = model(batch["image"]), batch["label"]
        loss = criterion(embeddings, labels, miner(embeddings, labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(labels.unique(return_counts=True)[1].tolist(), f"loss {loss.item():.3f}")
