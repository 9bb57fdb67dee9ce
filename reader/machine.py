"""What this machine offers."""

import os
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_limit() -> int:
    """How many memory maps a process may have."""
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_bytes())
    except (OSError, ValueError):
        return 65_530


def available_memory() -> int:
    """Free bytes, within a container's limit."""
    import psutil

    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return available
