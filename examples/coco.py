"""Read one epoch of detection batches. First: packer build examples/coco.yaml"""

from pathlib import Path

import reader

dataset = reader.Dataset(Path(__file__).with_suffix(".pack"))
for batch in reader.Loader(dataset, batch_size=16, shuffle=True):
    print(tuple(batch["image"].shape), batch["boxes"], batch["masks"])

sample = dataset[0]
names = [dataset.classes[label] for label in sample["labels"].tolist()]
print(sample["path"], names, reader.to_original(sample["boxes"], sample).round().tolist())
