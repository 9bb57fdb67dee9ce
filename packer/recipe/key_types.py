"""What all of the recipe's keys are made of."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, UnsetType

from reader.format.normalize_keys import Finite as Finite
from reader.format.normalize_keys import Spread as Spread
from reader.format.normalize_keys import hint as hint

Side = Annotated[int, Meta(ge=1, le=2**20)]
Label = Annotated[int, Meta(ge=-(2**62), le=2**62)]
Path = Annotated[str, Meta(min_length=1)]
Paths = Path | Annotated[tuple[Path, ...], Meta(min_length=1)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
PlainKeys = dict[str, Any]  # a mapping of a recipe, as YAML gives it or a manifest records it
PixelType = Literal["uint8", "uint16", "int16", "int32", "float16", "float32", "float64"]


def either(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


PathList = Annotated[
    Path | tuple[Path, ...] | None, hint("a list of paths, or a text file with one a line")
]
CLASSES = hint("a list of class names, a text file with one a line, or {label: name}")
Classes = Annotated[Path | tuple[str, ...] | dict[Label, str] | UnsetType, CLASSES]


# A pack records its recipe, without the keys that are UNSET. So that is a new key's default.
class Keys(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
