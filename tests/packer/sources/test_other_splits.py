"""A split whose classes would get other labels than in training."""

import pytest

from packer.sources.labels.other_splits import training_paths


@pytest.mark.parametrize(
    ("packed", "training", "unrelated"),
    [
        ("val/a", ["train/a"], ["test/a", "train_masks/a"]),
        ("seg_test/seg_test/a", ["seg_train/seg_train/a"], []),
        ("Testing/a", ["Training/a"], []),
        ("set1_valid.csv", ["set1_train.csv"], ["set2_train.csv", "set1_train.txt"]),
        ("Main/test.txt", ["Main/trainval.txt"], ["Main/cat_train.txt"]),
        ("Main/val.txt", ["Main/train.txt"], ["Main/trainval.txt"]),
        ("x-val-00.tar", ["x-train-00.tar", "x-train-01.tar"], ["y-train-00.tar"]),
        ("test-0-of-1-ab3.parquet", ["train-0-of-2-9f.parquet", "train-1-of-2-c.parquet"], []),
        ("train/a", [], ["val/a"]),
        ("test/train/a", [], ["train/train/a"]),
        ("val/a", [], ["train/b"]),
        ("contest/a", [], ["contrain/a"]),
    ],
)
def test_the_training_split_is_found_by_its_name(tmp_path, packed, training, unrelated):
    for name in (packed, *training, *unrelated):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert training_paths(tmp_path / packed) == [tmp_path / name for name in training]
