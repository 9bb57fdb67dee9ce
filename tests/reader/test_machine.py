"""Limits of control groups, on files laid out as in the kernel's documentation."""

import os
from types import SimpleNamespace

import pytest

from reader import machine

V1 = "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n1:cpuset:/\n0::/\n"
V2 = "0::/job/step\n"
STAT = "anon 300\nfile 450\nshmem 50\nactive_file 150\ninactive_file 250\n"
V1_STAT = "active_file 1\ninactive_file 1\ntotal_active_file 150\ntotal_inactive_file 250\n"


def v1(folder, quota, limit):
    return {
        f"cpu/{folder}/cpu.cfs_quota_us": quota,
        f"cpu/{folder}/cpu.cfs_period_us": 100000,
        f"memory/{folder}/memory.limit_in_bytes": limit,
        f"memory/{folder}/memory.usage_in_bytes": 750,
        f"memory/{folder}/memory.stat": V1_STAT,
    }


def v2(folder, quota, limit):
    own = {"cpu.max": f"{quota} 100000", "memory.max": limit, "memory.current": 750}
    return {f"{folder}/{name}": text for name, text in (own | {"memory.stat": STAT}).items()}


@pytest.mark.parametrize(
    ("own", "files", "cores", "free"),
    [
        (None, {}, 64, 5000),
        ("0::/\n", v2(".", 250000, 1000), 3, 650),
        (V2, v2("job/step", "max", "max"), 64, 5000),
        (V2, v2("job/step", 800000, "max") | v2("job", 50000, 1000), 1, 650),
        (V2, v2("job/step", 9900000, 9000), 64, 5000),
        (V1, v1(".", 400000, 1000), 4, 650),  # Docker shows the host's path, and mounts its end
        (V1, v1("job/step", 200000, 800) | v1(".", -1, 9223372036854771712), 2, 450),
    ],
)
def test_limits(tmp_path, monkeypatch, own, files, cores, free):
    for name, text in (files | ({"own": own.strip()} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5000))
    assert (machine.usable_cores(), machine.available_memory()) == (cores, free)
