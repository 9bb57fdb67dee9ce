"""Chooses an epoch's order for where the data lies, and asks for the data before it is needed."""

import os
import sys
import warnings
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from reader.arguments import MapDataset
from reader.batches.rows import Rows
from reader.datasets.dataset import Dataset, Derived
from reader.datasets.routes import all_origins, base_of, rows_in_base
from reader.errors import PackError
from reader.kernels import paging
from reader.loading.orders import BlockOrder, Dealing, Grouping, Order, ShardOrder
from reader.loading.ranks import RankShare
from reader.store.pack import store_of
from reader.store.remote import Remote
from reader.store.store import Store
from reader.threads import ThreadPool

_WINDOW_STEPS = 16
_DOWNLOADS = 4
_SPANS_CACHED = 3  # in a cache: the last, the current and the next


class BatchIndices(NamedTuple):
    indices: np.ndarray  # into the dataset
    positions: np.ndarray  # in the epoch
    done: int  # how far all ranks together have come afterwards
    trace: int | None = None  # a checksum of a sampler's indices up to there
    size: tuple[int, int] | None = None  # that a `BucketSampler` gives the pictures
    fresh: int = 0  # of a padded last step, the samples of all ranks before its repeats


class ReadAhead:
    def __init__(self, dataset: MapDataset, share: RankShare, shuffle: bool | str) -> None:
        self._dataset, self._share, self._shuffle = dataset, share, shuffle
        base, self._remote, self._knows_rows = base_of(dataset), None, False
        self.per_span, self._bytes, self._sample_bytes = 0, 0, 0.0
        self._grouping: Grouping | None = None
        if shuffle == "shards":
            self._group_by_shard()
        if not isinstance(base, Dataset | Derived):
            return
        self._store = store = store_of(base.pack)
        self._remote = store.folder if isinstance(store.folder, Remote) else None
        # Only a plain Dataset's indices tell which pictures it will read.
        self._knows_rows = isinstance(base, Dataset) and not store.manifest.pool
        if self._remote or shuffle == "block":
            self._bytes = store.manifest.bytes
            self._sample_bytes = self._bytes / len(store)
        if self._remote and self._bytes > self._remote.cache_size and shuffle != "shards":
            self._plan_spans()

    def _plan_spans(self) -> None:
        dataset, store = self._dataset, self._store
        if self._shuffle == "block" and self._knows_rows:
            whole = base_of(dataset) is dataset
            rows = rows_in_base(dataset, np.arange(0 if whole else self._share.size))
            if (np.diff(rows) > 0).all():  # a subset must keep the pack's order
                starts = store.samples.starts
                self._starts = rows.searchsorted(starts) if rows.size else starts
                self.per_span = _shards_per_span(store, 1)
        if self._shuffle and not self.per_span:
            warnings.warn(
                f"{store.path} is larger than its cache, so this order fetches shards again and "
                'again; use shuffle="shards", or raise cache_size',
                stacklevel=6,
            )

    def _group_by_shard(self) -> None:
        if isinstance(self._dataset, Dataset):  # which takes no memory per sample
            stores = [store_of(self._dataset.pack)]
            self._starts = stores[0].samples.starts
        else:
            stores, shards = [], np.empty(self._share.size, np.int64)
            for pack, rows, places in all_origins(self._dataset, 'shuffle="shards"', roughly=True):
                stores.append(store := store_of(pack))
                number = [seen.manifest.pack_id for seen in stores].index(store.manifest.pack_id)
                shards[places] = (number << 32) + store.samples.starts.searchsorted(rows, "right")
            distinct, counts = np.unique(shards, return_counts=True)
            self._grouping = Grouping(shards.argsort(kind="stable"), distinct >> 32)
            self._starts = np.cumsum([0, *counts])
        if any(store.manifest.pool for store in stores):
            raise PackError('a table of triplets shares its pictures; leave out shuffle="shards"')
        sharers = min(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), self._share.world_size)
        limits = [_shards_per_span(store, sharers) for store in stores]
        self.per_span = min([*limits, len(self._starts)])

    @property
    def dealing(self) -> Dealing:
        if self._shuffle != "shards":
            return Dealing(self.per_span)
        return Dealing(self.per_span, self._share.world_size, self._share.batch_size)

    def order(self, key: np.uint64, dealing: Dealing) -> Order:
        share = self._share
        if self.per_span and share.size:
            return ShardOrder(self._starts, self._grouping, dealing, key)
        if self._shuffle == "block" and share.size:
            return BlockOrder(share.size, share.global_batch, self._sample_bytes, key)
        return Order(share.size, _WINDOW_STEPS * share.global_batch, key if self._shuffle else None)

    def batches(self, order: Order, start: int) -> Generator[BatchIndices, None, None]:
        """This rank's batches. A helper's failure is left to the read."""
        active = self._knows_rows and (self._remote or self._shuffle == "block")
        current, fresh = None, self._share.unpadded(start)
        with ThreadPool(_DOWNLOADS if self._remote else 1, "reader.ReadAhead") as helpers:
            for positions, after in self._share.positions(start):
                window = order.window_of(int(positions[0])) if active else None
                if window is not None and window != current:
                    if self._remote:
                        self._download(helpers, self._remote, order, window)
                    else:
                        for number in (window, window + 1) if current is None else (window + 1,):
                            helpers.submit(self._advise, paging.want, order, number)
                        helpers.submit(self._advise, paging.release, order, window - 2)
                    current = window
                yield BatchIndices(order(positions), positions, after, fresh=fresh)

    def _rows(self, order: Order, window: int) -> Rows:
        if isinstance(order, ShardOrder):
            indices = order.firsts(window)
        else:
            first, stop = (order.window_start(max(number, 0)) for number in (window, window + 1))
            positions = np.arange(first, stop, dtype=np.int64)
            slots = positions % self._share.global_batch // self._share.batch_size
            indices = order(positions[slots == self._share.rank])
        return Rows(self._store.samples, rows_in_base(self._dataset, indices))

    def _pictured(self) -> list[str]:
        return [name for name, field in base_of(self._dataset).fields.items() if field.has_pixels]

    def _advise(self, advice: Any, order: Order, window: int) -> None:
        rows = self._rows(order, window)
        rows = Rows(rows.shards, np.sort(rows.rows))
        for name in self._pictured():
            advice(*rows.pictures(name).T[:2])

    def _download(self, helpers: ThreadPool, remote: Remote, order: Order, window: int) -> None:
        """Fetching this window's files again marks them as in use, so that others are evicted."""
        files, budget = {}, remote.cache_size * 2 // _SPANS_CACHED
        for number in (window, window + 1):
            rows = self._rows(order, number)
            for shard in dict.fromkeys(rows.shard.tolist()):
                parts = [
                    "table",
                    *["index"] * bool(self._pictured()),
                    *(f"{s}.pixels" for s in self._pictured()),
                ]
                files.update(
                    {file.name: file for part in parts if (file := rows.shards.file(part, shard))}
                )
        for file in files.values():
            budget -= file.bytes
            if budget >= 0 or self._bytes <= remote.cache_size:
                helpers.submit(remote.fetch, file)


def _shards_per_span(store: Store, sharers: int) -> int:
    """How many shards a span may have, if several ranks have theirs in one cache."""
    if not isinstance(store.folder, Remote):
        return sys.maxsize
    largest = max(sum(file.bytes for file in shard.files) for shard in store.manifest.shards)
    return max(store.folder.cache_size // _SPANS_CACHED // sharers // largest, 1)
