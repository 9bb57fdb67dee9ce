"""Real class folders."""

import numpy as np
from support import build_folder


def test_classes(corpus, tmp_path):
    pack = build_folder(corpus / "classes/hymenoptera", tmp_path, {"pattern": "{split}/{label}/*"})
    pairs = list(zip(pack.column("split"), pack.column("label"), strict=True))
    assert [pairs.count((split, label)) for split in ("train", "val") for label in (0, 1)] == [
        10,
        8,
        8,
        8,
    ]
    assert pack.classes == {0: "ants", 1: "bees"}
    pack = build_folder(corpus / "classes/omniglot", tmp_path)
    assert np.bincount(pack.column("label")).tolist() == [20] * 10
    assert (pack.classes[5], pack.fields["image"].shape) == ("Korean/character01", (105, 105, 1))
    assert np.unique(pack[0]["image"]).tolist() == [0, 255]
