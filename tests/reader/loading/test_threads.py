"""Ways out of a loader that must not hang."""

import gc
import sys
import threading

import pytest
from servers import wait_for
from support import labelled

import reader


def test_an_abandoned_iterator_that_its_own_thread_collects(tmp_path, monkeypatch):
    abandoned, unraisable = threading.Event(), []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)

    def collecting(sample):
        if sample["label"] == 1:
            waiting.set()
            abandoned.wait()
            gc.collect()
        return sample

    waiting, before = threading.Event(), set(threading.enumerate())
    cycle = [iter(reader.Loader(labelled(tmp_path, range(9), transform=collecting), threads=2))]
    cycle.append(cycle)
    next(cycle[0])
    waiting.wait()
    gc.disable()
    try:
        del cycle
        abandoned.set()
        wait_for(lambda: set(threading.enumerate()) <= before)
    finally:
        gc.enable()
    assert not unraisable


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize("victim", [1, 2])
def test_ctrl_c_as_a_thread_starts(tmp_path, monkeypatch, started, victim):
    start, calls, before = threading.Thread.start, [], set(threading.enumerate())

    def interrupted(thread):
        calls.append(thread)
        if started or len(calls) != victim:
            start(thread)
        if len(calls) == victim:
            raise KeyboardInterrupt

    loader = reader.Loader(labelled(tmp_path, range(9)), threads=2)
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(iter(loader))
    assert set(threading.enumerate()) <= before
