"""What a guess consists of, and the words in paths that guesses go by."""

import re
from dataclasses import dataclass, field
from typing import Any

TRAIN, VALIDATION = {"train", "training", "tr"}, {"val", "valid", "validation", "dev"}


@dataclass
class Guess:
    what: str
    source: dict[str, Any]  # its paths are `Path`s
    pictures: dict[str, list[str]]  # by field, under the folder that was searched
    keys: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    validation: dict[str, Any] | None = None  # the source of a second recipe


def words(path: str) -> set[str]:
    """SegmentationClass/a_1.png has segmentation, class, segmentationclass, a and png."""
    whole = re.findall("[A-Za-z]+", path)
    return {word.lower() for word in whole + re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)}
