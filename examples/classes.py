"""Image, label and path from class folders. First: packer build examples/classes.yaml"""

from pathlib import Path

import reader

augment = [
    reader.RandomCrop(224),
    reader.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.4),
    reader.RandomAffine(degrees=10, translate=(0.1, 0.1)),
    reader.RandomHorizontalFlip(),
]
dataset = reader.Dataset(Path(__file__).with_suffix(".pack"), augment=augment)
for batch in reader.Loader(dataset, batch_size=12, shuffle=True):
    name = dataset.classes[int(batch["label"][0])]
    print(tuple(batch["image"].shape), "first:", batch["path"][0], name)
