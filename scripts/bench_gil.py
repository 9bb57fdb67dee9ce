"""What the loader costs a training loop: the GIL, waiting, and CPU time."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

import simplejpeg
from bench_common import parser
from peer_workloads import WORKLOADS, prepare

import reader
from reader.batches import host, plan
from reader.kernels import paging, program

STEP_SECONDS, STEPS = 0.05, 10
RELEASING = [
    (program, "run"),
    (program, "run_each"),
    (plan, "plan_batch"),
    (host, "draw_masks"),
    (paging, "_advise"),
    (simplejpeg, "decode_jpeg"),
]


def gil_share(loader: Any) -> float:
    """On one thread: the share of an epoch that is spent outside the calls that release the GIL."""
    released = 0.0

    def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        nonlocal released
        start = time.perf_counter()
        result = function(*arguments, **options)
        released += time.perf_counter() - start
        return result

    with ExitStack() as stack:
        for module, name in RELEASING:
            stack.enter_context(patch.object(module, name, partial(timed, getattr(module, name))))
        start = time.perf_counter()
        for _ in loader:
            pass
        return 1 - released / (time.perf_counter() - start)


def step(turns: int) -> None:
    """Pure Python for nine tenths of the time; then a wait, as for a GPU."""
    total = 0
    for turn in range(turns):
        total += turn
    time.sleep(STEP_SECONDS / 10)


def timed_steps(batches: Any, turns: int) -> tuple[float, float]:
    """Median seconds waiting for a batch, and in a step."""
    waits, steps = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        next(batches)
        middle = time.perf_counter()
        step(turns)
        waits.append(middle - start)
        steps.append(time.perf_counter() - middle)
    return median(waits), median(steps)


def main() -> None:
    arguments = parser(__doc__).parse_args()
    trial = timed_steps(iter(range(STEPS)), 100_000)[1] - STEP_SECONDS / 10
    turns = int(100_000 * 0.9 * STEP_SECONDS / trial)
    for name in ("float", "uint8", "coco", "crop", "jpeg", "tiny"):
        work = WORKLOADS[name]
        pack = prepare(work, arguments.coco, arguments.work / name).pack
        augment = [reader.RandomResizedCrop(224), reader.RandomFlip()] if work.crop else []
        fields = ["image", "image_id"] if name == "jpeg" else None
        dataset = reader.Dataset(pack, fields, augment, normalize=work.normalized)
        make = partial(reader.Loader, dataset, work.batch, True, channels_last=not work.normalized)
        single, loader = make(threads=0), make()
        share = median(gil_share(single) for _ in range(3))
        for _ in range(2):
            start = time.process_time()
            count = sum(len(batch["image"]) for batch in loader)
            cpu = (time.process_time() - start) / count
        trials = [
            (timed_steps(iter(range(STEPS)), turns)[1], *timed_steps(iter(loader), turns))
            for _ in range(5)
        ]
        alone, wait, busy = map(median, zip(*trials, strict=True))
        print(
            f"{work.title:24} GIL {share:5.1%}   CPU {cpu * 1e6:7.1f} us/sample   "
            f"wait {wait * 1000:6.2f} ms   step {alone * 1000:.0f} ms, {busy / alone - 1:+.0%}"
        )


if __name__ == "__main__":
    main()
