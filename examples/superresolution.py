"""Crops at a random scale. First: packer build examples/superresolution.yaml"""

from pathlib import Path

import reader

pictures = reader.Dataset(Path(__file__).with_suffix(".pack"), augment=[reader.RandomFlip()])
dataset = reader.SuperResolutionDataset(pictures, scale=(1, 4), queries=2304, repeat=8)
for batch in reader.Loader(dataset, batch_size=16, shuffle=True):
    print(*(tuple(batch[key].shape) for key in ("lr", "coord", "target", "cell")))
