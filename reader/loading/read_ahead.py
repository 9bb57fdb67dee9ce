"""Chooses an epoch's order for where the data lies, and asks for the data before it is needed."""

import warnings
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from reader.batches.rows import Rows
from reader.datasets.base import BatchReader
from reader.datasets.dataset import Dataset
from reader.datasets.subsets import Through
from reader.kernels import paging
from reader.loading.orders import Blocks, Plain, Spans
from reader.loading.ranks import Steps
from reader.store.remote import Remote

Step = tuple[np.ndarray, np.ndarray, int]  # indices, their positions, the position afterwards
_WINDOW_STEPS = 16
_DOWNLOADS = 4
_SPANS_HELD = 3  # in a cache: the last, the current and the next


class Ahead:
    def __init__(self, through: Through, steps: Steps, shuffle: bool | str) -> None:
        self._through, self._steps, self._shuffle = through, steps, shuffle
        self._pack = pack = (
            through.dataset.pack if isinstance(through.dataset, BatchReader) else None
        )
        self._remote = pack._folder if pack and isinstance(pack._folder, Remote) else None
        # Only a plain Dataset's indices tell which pictures it will read.
        self._knows_rows = (
            isinstance(through.dataset, Dataset) and not through.dataset.pack._store.manifest.pool
        )
        self.per_span = 0
        self._bytes = (
            pack._store.manifest.bytes if pack and (self._remote or shuffle == "block") else 0
        )
        if self._remote and self._bytes > self._remote.cache_size:
            self._plan_spans(self._remote.cache_size, pack)

    def _plan_spans(self, cache_size: int, pack: Any) -> None:
        if self._shuffle == "block" and self._knows_rows:
            rows = self._through(np.arange(self._steps.size if self._through.subsets else 0))
            if (np.diff(rows) > 0).all():  # a subset must keep the pack's order
                starts = pack._store.samples.starts
                self._starts = rows.searchsorted(starts) if rows.size else starts
                largest = max(
                    sum(file.bytes for file in s.files) for s in pack._store.manifest.shards
                )
                self.per_span = max(cache_size // _SPANS_HELD // largest, 1)
        if self._shuffle and not self.per_span:
            warnings.warn(
                f"{pack.path} is larger than its cache, so this order fetches shards again and "
                'again; use shuffle="block" on a Dataset or a split, or raise cache_size',
                stacklevel=4,
            )

    def order(self, key: np.uint64) -> Plain:
        steps, pack = self._steps, self._pack
        if self.per_span:
            return Spans(self._starts, self.per_span, key)
        if self._shuffle == "block" and steps.size:
            sample_bytes = self._bytes / len(pack) if pack else 0
            return Blocks(steps.size, steps.global_batch, sample_bytes, key)
        return Plain(steps.size, _WINDOW_STEPS * steps.global_batch, key if self._shuffle else None)

    def steps(self, order: Plain, start: int) -> Generator[Step, None, None]:
        """This rank's indices, positions and progress. A helper's failure is left to the read."""
        active = self._knows_rows and (self._remote or self._shuffle == "block")
        helpers, current = (
            ThreadPoolExecutor(_DOWNLOADS if self._remote else 1, "reader.Ahead"),
            None,
        )
        try:
            for positions, after in self._steps.positions(start):
                window = order.window_of(int(positions[0])) if active else None
                if window is not None and window != current:
                    if self._remote:
                        self._download(helpers, self._remote, order, window)
                    else:
                        for number in (window, window + 1) if current is None else (window + 1,):
                            helpers.submit(self._advise, paging.want, order, number)
                        helpers.submit(self._advise, paging.release, order, window - 2)
                    current = window
                yield order(positions), positions, after
        finally:
            helpers.shutdown(cancel_futures=True)

    def _rows(self, order: Plain, window: int) -> Rows:
        if isinstance(order, Spans):
            indices = order.firsts(window)
        else:
            first, stop = (order.window_start(max(number, 0)) for number in (window, window + 1))
            positions = np.arange(first, stop, dtype=np.int64)
            slots = positions % self._steps.global_batch // self._steps.batch_size
            indices = order(positions[slots == self._steps.rank])
        return Rows(self._through.dataset.pack._store.samples, self._through(indices))

    def _stores(self) -> list[str]:
        return [name for name, field in self._through.dataset.fields.items() if field.has_pixels]

    def _advise(self, advice: Any, order: Plain, window: int) -> None:
        rows = self._rows(order, window)
        rows = Rows(rows.shards, np.sort(rows.rows))
        for store in self._stores():
            advice(*rows.pictures(store).T[:2])

    def _download(
        self, helpers: ThreadPoolExecutor, remote: Remote, order: Plain, window: int
    ) -> None:
        """Fetching this window's files again marks them as in use, so that others are evicted."""
        files, budget = {}, remote.cache_size * 2 // _SPANS_HELD
        for number in (window, window + 1):
            rows = self._rows(order, number)
            for shard in dict.fromkeys(rows.shard.tolist()):
                parts = [
                    "table",
                    *["index"] * bool(self._stores()),
                    *(f"{s}.pixels" for s in self._stores()),
                ]
                files.update(
                    {file.name: file for part in parts if (file := rows.shards.file(part, shard))}
                )
        for file in files.values():
            budget -= file.bytes
            if budget >= 0 or self._bytes <= remote.cache_size:
                helpers.submit(remote.fetch, file)
