"""Image, label and path from class folders. First: packer build examples/classes.yaml"""

from pathlib import Path

import reader

augment = [reader.RandomCrop(224), reader.RandomFlip()]
dataset = reader.Dataset(Path(__file__).with_suffix(".pack"), augment=augment)
for batch in reader.Loader(dataset, batch_size=12, shuffle=True):
    name = dataset.classes[int(batch["label"][0])]
    print(tuple(batch["image"].shape), "first:", batch["path"][0], name)
