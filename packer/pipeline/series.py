"""Which samples are frames of one video, or slices of one scan."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from reader.store.row import Row
from reader.store.store import Store


def series_numbers(store: Store) -> np.ndarray | None:
    """Each sample's series, counted from 0, or -1 for a lone picture. None if the pack has none."""
    field = store.fields.get("series")
    if not field or field.shape or "slice" not in store.fields or not len(store):
        return None
    if field.kind != "text":
        return np.unique(store.column("series"), return_inverse=True)[1]
    known, parts = {"": -1}, []
    for names in _texts(store, "series"):
        coded = names.dictionary_encode()
        numbers = [known.setdefault(name, len(known) - 1) for name in coded.dictionary.to_pylist()]
        parts.append(np.array(numbers)[coded.indices.to_numpy()])
    return np.concatenate(parts) if len(known) > 1 else None


def video_numbers(store: Store) -> np.ndarray | None:
    """The same, if they are videos. The slices of a scan have no `time`."""
    return series_numbers(store) if "time" in store.fields else None


def _texts(store: Store, name: str) -> Iterator[pa.Array]:
    """A column of text, a shard at a time. `Store.column` takes seconds for a million frames."""
    part, number, _ = store.samples.columns[name]
    for start, stop in pairwise(store.samples.starts.tolist()):
        if stop > start:
            shard = Row(store.samples, start)
            ends = shard.array(part, number, 0, np.dtype(np.int64), 0, stop - start + 1)
            joined = shard.items(name, int(ends[0]), int(ends[-1])).encode()
            buffers = [None, pa.py_buffer(ends - ends[0]), pa.py_buffer(joined)]
            yield pa.Array.from_buffers(pa.large_string(), stop - start, buffers)


def shuffled(count: int, seed: int, series: np.ndarray | None) -> np.ndarray:
    """All samples in a random order, whose start is spread over the series."""
    return in_turns(np.random.default_rng(abs(seed)).permutation(count), series)


def in_turns(samples: np.ndarray, series: np.ndarray | None) -> np.ndarray:
    """The samples in their order, but that no series has a second one before each has had one."""
    if series is None:
        return samples
    theirs = series[samples]
    order = np.argsort(theirs, kind="stable")
    turns = np.empty(len(samples), np.int64)
    turns[order] = np.arange(len(samples)) - theirs[order].searchsorted(theirs[order])
    return samples[np.argsort(turns * (theirs >= 0), kind="stable")]
