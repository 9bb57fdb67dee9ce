"""What this machine offers, within the limits of a container or a batch job.

Those are Linux's control groups, of version 1 or 2. A limit may be on any group above ours.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Version 2, then version 1.
_QUOTA_FILES = [["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]]
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups("cpu"):
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # no quota is "max", or -1
                quota, period = map(int, _words(group, *names))
                limits += [math.ceil(quota / period)] if quota > 0 else []
    return min(limits)


def map_limit() -> int:
    """How many memory maps a process may have."""
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_bytes())
    except (OSError, ValueError):
        return 65_530


def available_memory() -> int:
    """Free bytes. The page cache counts as free, since it gives way."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, used = map(int, _words(group, limit_file, usage_file))
                words = _words(group, "memory.stat")
                counts = dict(zip(words[::2], words[1::2], strict=True))
                cache = (counts.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                free.append(max(limit - used + sum(map(int, cache)), 0))
    return min(free)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of our group and those above. A container may see only the topmost, its own."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text("utf-8", "surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top, group = _GROUPS / (controllers and controller), Path(path.lstrip("/"))
                yield from (top / folder for folder in (group, *group.parents))


def _words(group: Path, *names: str) -> list[str]:
    return [word for name in names for word in (group / name).read_text("ascii").split()]
