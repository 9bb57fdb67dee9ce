"""`Pack`: a pack's samples as NumPy views of its mapped pages."""

import operator
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

import numpy as np

from reader.caching import Pickled, cached
from reader.errors import PackError
from reader.format.manifest import Field, Finding
from reader.store.folder import Folder
from reader.store.store import Store
from reader.store.summary import Summarized, field_lines


class Pack(Summarized, Pickled):
    """A map-style dataset of dicts of NumPy values. It needs no torch.

    Opening reads the manifest only. A pack keeps the version that it opened, in worker processes
    too, whatever is built later. Bytes are compared with their checksums when they are first read.
    If `verify` is True, whole files are, and if it is False, nothing is. `path` may be a URL; its
    shards are then fetched into the folder `cache`, up to `cache_size`. `storage_options` go to
    fsspec.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        verify: bool | None = None,
        cache: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        folder = folder_at(path, cache, cache_size, storage_options)
        self._where, self._verify = folder.arguments, verify
        self._store = Store(folder, folder.manifest(verify=bool(verify)), verify)
        self.pack_id = self._store.manifest.pack_id
        _ = self._store.samples, self._store.pictures  # so that forked workers share their marks

    @cached
    def _store(self) -> Store:
        folder = folder_at(*self._where)
        return Store(folder, folder.manifest(self.pack_id, bool(self._verify)), self._verify)

    @property
    def path(self) -> str:
        """The pack's folder or URL."""
        return self._where[0]

    @property
    def fields(self) -> dict[str, Field]:
        """Each field's `kind`, `dtype`, `shape`, `storage`, `normalize` and `statistics`."""
        return dict(self._store.fields)

    @property
    def classes(self) -> dict[int, str]:
        """{label: name}."""
        return dict(self._store.manifest.classes)

    @property
    def findings(self) -> list[Finding]:
        """What the build noticed. Each has `code`, `level`, `count`, `message` and `examples`."""
        return list(self._store.manifest.findings)

    def __repr__(self) -> str:
        manifest = self._store.manifest
        counts = [f"{len(self):,} samples", f"{manifest.bytes / 1e6:,.1f} MB"]
        counts += [f"{len(manifest.classes):,} classes"] if manifest.classes else []
        codes = ", ".join(finding.code for finding in manifest.findings) or "none"
        lines = field_lines(manifest.fields)
        return "\n".join(
            [f"Pack({self.path!r}): {', '.join(counts)}", *lines, f"findings: {codes}"]
        )

    def __len__(self) -> int:
        return len(self._store)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        """Read-only arrays; images are (H, W, C). Encoded fields and instance masks are decoded."""
        return self._store.sample(checked_index(index, len(self)))

    def view(self, name: str, index: SupportsIndex) -> np.ndarray:
        """One value as a read-only view of the mapped pages, never a copy."""
        field = self._store.field(name)
        if field.encoded or field.kind in ("instance_masks", "text"):
            raise PackError(f"{name!r} is stored encoded and has no view; use pack[i][{name!r}]")
        return self._store.value(name, checked_index(index, len(self)), scalar=False)

    def column(self, name: str) -> Any:
        """One small field for all samples: a new array, or a list for text and varying shapes."""
        return self._store.column(name)


def folder_at(
    path: str | os.PathLike[str], cache: str | os.PathLike[str] | None = None,
    cache_size: int | str | None = None, storage_options: Mapping[str, Any] | None = None,
) -> Folder:  # fmt: skip
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"a pack is given by its path or URL, not as {reprlib.repr(path)}")
    if not (isinstance(path, str) and "://" in path):
        return Folder(path)
    from reader.store.remote import Remote  # its locks take a while to import

    return Remote(path, cache, cache_size, storage_options)


def store_of(pack: Pack | str | os.PathLike[str], verify: bool | None = None) -> Store:
    """The one way from a `Pack`, or the path of one, to what lies behind it."""
    return (pack if isinstance(pack, Pack) else Pack(pack, verify=verify))._store


def checked_index(index: SupportsIndex, size: int) -> int:
    try:
        number = operator.index(index)
    except TypeError:
        advice = ""
        if isinstance(index, str):
            advice = f"; for a field, use [i][{index!r}] or column({index!r})"
        elif isinstance(index, slice | Iterable):
            advice = "; for several samples, use torch.utils.data.Subset(dataset, indices)"
        got = reprlib.repr(index)
        raise TypeError(f"a sample's index is one whole number, not {got}{advice}") from None
    if not -size <= number < size:
        raise IndexError(f"sample {number} is out of range: there are {size:,}")
    return number % size
