"""The words in paths, and those among them that name a split of a data set."""

import re
from collections.abc import Collection

TRAIN, VALIDATION = {"train", "training", "tr"}, {"val", "valid", "validation", "dev"}
TEST = {"test", "testing"}
HELD_OUT = VALIDATION | TEST | {"eval", "evaluation", "holdout", "heldout"}
WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
COMPOUND = re.compile(
    f"(?i)({'|'.join(sorted((TRAIN | HELD_OUT) - {'tr'}))})"
    "(annot|labels?|masks?|gt|set|data|dataset|split|images?|imgs?)"
)


def words(path: str) -> set[str]:
    """SegmentationClass/a_1.png has segmentation, class, segmentationclass, a and png."""
    whole = re.findall("[A-Za-z]+", path)
    whole += [part for word in whole if (two := COMPOUND.fullmatch(word)) for part in two.groups()]
    return {word.lower() for word in whole + WORD.findall(path)}


def split_of(folder: str) -> str | None:
    """seg_train and train2017 name the split train. val and test are the others."""
    kinds = {"train": TRAIN, "val": VALIDATION, "test": TEST}
    found = [split for split, spellings in kinds.items() if words(folder) & spellings]
    return found[0] if len(found) == 1 else None


def are_splits(folders: Collection[str]) -> bool:
    """Whether these are a data set's splits. Among many classes, train and test_tube are none."""
    splits = [split_of(name) or ("val" if words(name) & HELD_OUT else None) for name in folders]
    if len(folders) > 1 and all(words(folder) in ({"fold"}, {"split"}) for folder in folders):
        return True
    if len(folders) > 1 and all(folder.lower() in HELD_OUT for folder in folders):
        return True
    return "train" in splits and len(set(splits) - {None}) > 1 and splits.count(None) <= 2
