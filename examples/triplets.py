"""Random triplets over EXR files. First: packer build examples/triplets.yaml"""

from pathlib import Path

import reader

dataset = reader.Dataset(Path(__file__).with_suffix(".pack"))
for batch in reader.Loader(reader.TripletDataset(dataset), batch_size=8, shuffle=True):
    print(tuple(batch["anchor"].shape), batch["anchor_label"], batch["negative_label"])

# To mine triplets within the batch: 2 classes with 4 samples each.
sampler = reader.ClassBalancedSampler(dataset, classes=2, samples=4)
for batch in reader.Loader(dataset, batch_sampler=sampler):
    print(batch["label"])
