"""Where neighbouring samples of a pack are no neighbours in their scan or video."""

import bisect
import re
from pathlib import PurePosixPath

import numpy as np

from reader.errors import PackError
from reader.store.store import Store

_CODES = ("file_skipped", "slice_gap", "slice_repeated")


def after_gaps(store: Store) -> np.ndarray:
    """Which samples follow a gap. Each example of these findings starts with a file's name."""
    after = np.zeros(len(store), bool)
    findings = [finding for finding in store.manifest.findings if finding.code in _CODES]
    for finding in findings:
        if finding.level == "warning" and finding.count > len(finding.examples):
            raise PackError(
                f"a clip could join samples that are no neighbours: {store.path} lists only some "
                f"of its {finding.count:,} {finding.message}. Build smaller packs, or add "
                f"accept: [{finding.code}] to the recipe to go on regardless"
            )
    names = [example.partition(": ")[0] for finding in findings for example in finding.examples]
    columns = [name for name in store.fields if name == "path" or name.endswith("_path")]
    for column in columns if names else ():
        firsts = {path: row for row, path in reversed([*enumerate(store.column(column))])}
        paths = sorted((_place(str(path)), row) for path, row in firsts.items())
        for place in map(_place, names):
            at = bisect.bisect_left(paths, (place, -1))  # that file, or the next in its folder
            if at < len(paths) and paths[at][0][0] == place[0]:
                after[paths[at][1]] = True
    return after


def _place(name: str) -> tuple[str, list[str]]:
    """A file's folder, and what sorts its name so that 2 comes before 10."""
    path = PurePosixPath(name)
    return str(path.parent), [part.zfill(24) for part in re.split(r"(\d+)", path.name)]
