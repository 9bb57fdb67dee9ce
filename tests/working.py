"""Datasets and transforms for tests of worker processes, which must be able to import them."""

import ctypes
import multiprocessing
import os
import random
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import torch

import packer
import reader

SIDE = 96  # a batch of four is too large for a pipe


def numbered_pack(folder, count=24):
    """All pixels of sample i are i."""
    samples = [{"image": np.full((SIDE, SIDE), i, np.int32), "n": i} for i in range(count)]
    packer.write(samples, folder / "p", fields={"image": {"kind": "image"}}, shard_size="200kB")
    return reader.Pack(folder / "p")


def drawing(sample):
    return sample | {"draws": torch.tensor([random.random(), np.random.rand(), torch.rand(())])}


class Foreign:
    """Tuples, whose picture is full of their index. At index `at` it calls `trouble`."""

    def __init__(self, count=24, at=None, trouble=None):
        self.count, self.at, self.trouble = count, at, trouble

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index == self.at:
            self.trouble()
        return np.full((SIDE, SIDE), index, np.int32)[::-1], index, random.random(), os.getpid()


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


def exiting():
    os._exit(3)


def stuck():
    """In C, with the GIL held."""
    print("stuck", flush=True)
    ctypes.PyDLL(None).sleep(200)


class Fussy(Exception):
    def __init__(self, message):
        super().__init__(message, lambda: "no pickle takes this")


def fussy():
    raise Fussy("odd")


def as_views(samples):
    batch = reader.collate(samples)
    return batch["image"][:, 0, 1:], batch["image"][:, :, 5], batch["n"]


@contextmanager
def started_by(method):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(method, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)


def buffers(pid="self"):
    """The shared buffers that a process has mapped, as {inode: range of addresses}."""
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    own = [line for line in lines if "/memfd:reader" in line]
    return {line[4]: range(*(int(end, 16) for end in line[0].split("-"))) for line in own}


def buffer_of(tensor):
    return next(inode for inode, span in buffers().items() if tensor.data_ptr() in span)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def until(condition):
    """pytest's timeout ends a wait in vain."""
    while not condition():
        time.sleep(0.01)
