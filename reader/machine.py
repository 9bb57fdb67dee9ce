"""What this machine offers, and this process's place among the ranks."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_limit() -> int:
    """How many memory maps a process may have."""
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_bytes())
    except (OSError, ValueError):
        return 65_530


def available_memory(device: Any = None) -> int:
    """Free bytes on a CUDA device, or else on the host, within a container's limit."""
    if device is not None and device.type == "cuda":
        import torch

        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    import psutil

    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return available


def placement(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Rank and world size: as given, else from torch.distributed."""
    import torch

    started = torch.distributed.is_available() and torch.distributed.is_initialized()
    if world_size is None:
        world_size = torch.distributed.get_world_size() if started else 1
    if rank is None:
        if world_size > 1 and not started:
            raise ValueError("pass rank together with world_size")
        rank = torch.distributed.get_rank() if world_size > 1 else 0
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must lie in 0..{world_size - 1}, got {rank}; see world_size")
    return rank, world_size
