"""What a source gives the build: pictures and records."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, Protocol

import numpy as np
import xxhash
from msgspec import Struct, structs

from packer.files.locators import Locator, unpacking
from packer.findings import Note
from packer.formats import polarity
from packer.formats.detached import read_whole
from packer.formats.interface import Header
from reader.errors import PackError
from reader.format.manifest import Field

TEXT = Field("text", "str")
INTEGER = Field("array", "int64")
POOL = "image"  # the name under which pictures that samples share are stored
ID_PREFIX = "annotation_id.prefix"  # a value beside the fields: what findings put before an id


class SourcePicture(Struct, frozen=True, gc=False):
    """One picture of a file, or an array in memory."""

    content: Locator | np.ndarray
    name: str  # the path as the pack records it: relative, with /
    header: Header
    orientation: int = 1  # the EXIF orientation to apply
    frame: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return self.header.size[::-1] if self.orientation > 4 else self.header.size

    @property
    def location(self) -> str:
        """What a message calls it."""
        return self.name if isinstance(self.content, np.ndarray) else self.content.location

    @property
    def identity(self) -> tuple[object, ...]:
        """All that decides its pixels, for a stamp. What is as usual is left out."""
        header = self.header
        facts = {
            "version": header.version > 1 and header.version,
            "axis": header.axis,
            "rescale": header.rescale,
            "keeps_numbers": header.keeps_numbers,
        }
        unusual = [(name, value) for name, value in facts.items() if value]
        return header.hash, self.frame, self.orientation, *header.defects, *unusual

    def in_video_of(self, other: "SourcePicture") -> bool:
        """Whether both are frames of one video."""
        return self.header.timeline is not None and self.name == other.name

    def with_header(self, change: Callable[[Header], Header]) -> "SourcePicture":
        return structs.replace(self, header=change(self.header))


def read_unchanged(file: Locator, hash: str) -> bytes:
    """The bytes of a file, which must still be those that its header was read from."""
    with _reading_again():
        data = read_whole(file)
    _check_unchanged(xxhash.xxh3_128_hexdigest(data), hash)
    return data


@contextmanager
def open_unchanged(file: Locator, hash: str) -> Iterator[BinaryIO]:
    """The same for a file that need not fit in memory."""
    with _reading_again():
        stream = file.open()
    with stream:
        _check_unchanged(hash_of_stream(stream), hash)
        yield stream


def hash_of_stream(stream: BinaryIO) -> str:
    stream.seek(0)
    return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


@contextmanager
def _reading_again() -> Iterator[None]:
    try:
        with unpacking(sys.maxsize):  # the limit was applied when the header was read
            yield
    except OSError as error:
        raise PackError(f"it can no longer be read ({error.strerror}); build again") from None


def _check_unchanged(hash: str, before: str) -> None:
    if hash != before:
        raise PackError("it changed during the build; build again")


class Annotator(Protocol):
    """Turns a record into a sample's values, in the source's pixels. It runs in a worker."""

    version: int  # of its source

    def __call__(self, record: Any, note: Note) -> dict[str, Any]: ...

    def identity(self) -> tuple[object, ...]:
        """The settings that affect its results."""


@dataclass
class Source:
    """Samples in order: for each, a record and a picture for every pixel field.

    With `references`, there is one pool of pictures under `POOL`, and each pixel field lists
    which of them its samples show.
    """

    pictures: dict[str, list[SourcePicture]]
    fields: dict[str, Field]  # those that are not pixels
    records: Sequence[Any]
    annotator: Annotator | None = None
    classes: dict[int, str] = field(default_factory=dict)
    references: dict[str, list[int]] = field(default_factory=dict)
    annotation_bytes: int = 0  # a guess, for the size estimate

    def __post_init__(self) -> None:
        """Only here are all pictures of a field known, whichever source listed them."""
        for name, pictures in self.pictures.items():
            if len({polarity.is_negative(picture.header) for picture in pictures}) > 1:
                positive = partial(polarity.turned, negative=False)
                self.pictures[name] = [picture.with_header(positive) for picture in pictures]

    @property
    def pixel_fields(self) -> dict[str, str]:
        """Each pixel field of a sample, with the key of `pictures` that it is stored as."""
        return dict.fromkeys(self.references, POOL) or {name: name for name in self.pictures}

    def name_of(self, name: str, sample: int) -> str:
        """What a finding calls a sample, after its pixel field `name`."""
        picture = self.picture_of(name, sample)
        number = f" #{self.records[sample]['slice']}" if picture.header.timeline else ""
        return picture.name + number

    def picture_of(self, name: str, sample: int) -> SourcePicture:
        if self.references:
            return self.pictures[POOL][self.references[name][sample]]
        return self.pictures[name][sample]
