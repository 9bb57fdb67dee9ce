"""A fixed list of triplets. First: packer build examples/triplet_list.yaml"""

from pathlib import Path

import reader

for batch in reader.Loader(reader.Dataset(Path(__file__).with_suffix(".pack")), batch_size=7):
    print(tuple(batch["anchor"].shape), batch["positive_path"])
