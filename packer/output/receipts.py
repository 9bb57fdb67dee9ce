"""A receipt is what the manifest needs to know of a shard file, kept in the file itself."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from packer.findings import Findings
from packer.output.histogram import Histogram
from packer.output.moments import Moments
from reader.format.manifest import File


class Skip(NamedTuple):
    """Why a sample was left out."""

    field: str
    reason: str


class Receipt(msgspec.Struct, omit_defaults=True):
    rows: int
    findings: Findings
    pixels: dict[str, File] = {}
    moments: dict[str, Moments] = {}
    skipped: dict[int, Skip] = {}  # by row of the task
    class_counts: dict[int, int] = {}
    zscores: dict[str, list[list[list[float]]]] = {}  # by row and channel: mean, std, any clip
    foreground: dict[str, list[Histogram]] = {}  # by channel


class TaskResult(msgspec.Struct):
    file: File  # the Arrow file: a table, or the index of some pixels
    receipt: Receipt
    reused: bool = False
    decoded: int = 0  # pictures
    copied: int = 0  # from earlier shards
    damaged: int = 0  # among those decoded: they were to be copied, but failed a check


def total_moments(written: Sequence[TaskResult]) -> dict[str, Moments]:
    return {
        name: sum((result.receipt.moments[name] for result in written), Moments())
        for name in (written[0].receipt.moments if written else [])
    }


def total_foreground(written: Sequence[TaskResult], name: str) -> list[Histogram]:
    """For each channel of a field, or nothing if it was not measured."""
    shards = filter(None, (result.receipt.foreground.get(name) for result in written))
    return [sum(channel, Histogram()) for channel in zip(*shards, strict=True)]


def zscore_constants(measured: Sequence[Sequence[float]]) -> np.ndarray:
    """(C, 4), as the field NAME_zscore has them, from a row of `Receipt.zscores`."""
    return np.array([[*constants, -np.inf, np.inf][:4] for constants in measured], np.float32)
