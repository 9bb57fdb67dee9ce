"""A receipt is what the manifest needs to know of a shard file, kept in the file itself."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from packer.findings import Findings
from packer.output.moments import Moments
from reader.format.manifest import File, Statistics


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


class TaskResult(msgspec.Struct):
    file: File  # the Arrow file: a table, or the index of some pixels
    receipt: Receipt
    reused: bool = False
    decoded: int = 0  # pictures


def total_statistics(written: Sequence[TaskResult]) -> dict[str, Statistics | None]:
    return {
        name: sum((result.receipt.moments[name] for result in written), Moments()).statistics()
        for name in (written[0].receipt.moments if written else [])
    }
