"""What a batch costs beside its pixels, in this checkout and in that of another release.

Each side runs in a process of its own, and the two take turns. It needs: pip install nibabel
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench_augment import RECIPES, loader_for, pack_for
from bench_common import microseconds, parser
from bench_volumes import ours, pack_of

import packer
import reader

_ROUNDS, _PACKS = 15, 48
_released = 0.0  # CPU seconds in kernels that release the GIL


def time_released_kernels() -> None:
    def timed(kernel: Callable[..., Any], *arguments: Any) -> Any:
        global _released
        start = time.thread_time()
        try:
            return kernel(*arguments)
        finally:
            _released += time.thread_time() - start

    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if name.startswith("reader.") else ():
            if getattr(value, "targetoptions", {}).get("nogil") and hasattr(value, "py_func"):
                setattr(module, key, partial(timed, value))


def gil_and_cpu(step: Callable[[], Any]) -> tuple[float, float]:
    """Microseconds for a batch: with the GIL held, and in all."""
    step()
    start, released, count = time.thread_time(), _released, 0
    while time.thread_time() - start < 0.2:
        step()
        count += 1
    spent = time.thread_time() - start
    return (spent - _released + released) / count * 1e6, spent / count * 1e6


def slowdown(batches: Iterator[Any], turns: int = 1_000_000) -> float:
    """Of a pure-Python step that takes a batch each time, against the same step alone."""

    def steps(source: Iterator[Any]) -> float:
        start = time.perf_counter()
        for _ in range(12):
            next(source)
            total = 0
            for turn in range(turns):
                total += turn
        return time.perf_counter() - start

    next(batches)
    return steps(batches) / steps(iter(range(12))) - 1


def endless(loader: reader.Loader) -> Iterator[Any]:
    while True:
        yield from loader


def works(packs: dict[str, str]) -> dict[str, Callable[[], Any]]:
    """Each makes one batch on the caller's thread."""
    made = {n: loader_for(RECIPES[n], Path(packs[n]), 2000, 0) for n in "BDE"}
    steps = [reader.RandomCrop(32, padding=4), reader.RandomHorizontalFlip()]
    made["32x32"] = reader.Loader(reader.Dataset(packs["32"], None, steps), 512, True, threads=0)
    steps = [reader.RandomResizedCrop(64), reader.RandomHorizontalFlip()]
    parts = [reader.Dataset(packs[f"part {n}"], augment=steps) for n in range(_PACKS)]
    whole = reader.Dataset(packs["whole"], augment=steps)
    for name, dataset in {"one pack": whole, f"{_PACKS} packs": reader.Mixture(parts)}.items():
        made[name] = reader.Loader(dataset, 64, True, threads=0)
    batches = {name: partial(next, endless(loader)) for name, loader in made.items()}
    return batches | {"F at 2": ours("F", Path(packs["F"]), 2)}


def serve(packs: dict[str, str]) -> None:
    made = works(packs)
    for step in made.values():
        microseconds(step, 1)  # until every stage is compiled
    time_released_kernels()
    for line in sys.stdin:
        kind, name = json.loads(line)
        if kind == "loop":
            result: Any = [slowdown(iter(loader_for(RECIPES[name], Path(packs[name]), 99, 1)))]
        else:
            result = gil_and_cpu(made[name])
        print(json.dumps(result), flush=True)


def written(path: Path, count: int, side: int, first: int = 0) -> str:
    def sample(n: int) -> dict[str, Any]:
        pixels = np.random.default_rng(n).integers(0, 256, (side, side, 3), np.uint8)
        return {"image": pixels, "label": n % 10}

    if not path.exists():
        fields = {"image": {"kind": "image", "normalize": "imagenet"}}
        packer.write([sample(first + n) for n in range(count)], path, fields=fields)
    return str(path)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("other", type=Path, help="a checkout of the release to compare with")
    arguments = options.parse_args()
    work = arguments.work.resolve() / "planner"
    packs = {name: str(pack_for(RECIPES[name], arguments.coco, work)) for name in "BDE"}
    packs |= {f"part {n}": written(work / f"{n}.part", 40, 96, 40 * n) for n in range(_PACKS)}
    packs |= {"whole": written(work / "whole.pack", 40 * _PACKS, 96)}
    packs |= {"32": written(work / "32.pack", 10_240, 32), "F": str(pack_of(4, 256, work))}
    code = "import json, sys, bench_planner; bench_planner.serve(json.loads(sys.argv[1]))"
    sides = [
        subprocess.Popen(
            [sys.executable, "-c", code, json.dumps(packs)],
            cwd=Path(__file__).parent,
            env=os.environ | {"PYTHONPATH": str(root.resolve())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for root in (arguments.other, Path(__file__).parent.parent)
    ]

    def ask(side: Any, *question: str) -> list[float]:
        print(json.dumps(question), file=side.stdin, flush=True)
        return json.loads(side.stdout.readline())

    def medians(kind: str, names: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Each round has all works, since the machine's speed drifts."""
        rounds = [[[ask(s, kind, name) for s in sides] for name in names] for _ in range(_ROUNDS)]
        return zip(names, np.median(rounds, axis=0), strict=True)

    print("Microseconds a batch, in the other release and in this one")
    names = ["B", "D", "E", "32x32", "F at 2", "one pack", f"{_PACKS} packs"]
    for name, ((old_gil, old), (gil, cpu)) in medians("batch", names):
        print(f"{name:9} GIL {old_gil:6,.0f} {gil:6,.0f}   CPU {old:7,.0f} {cpu:7,.0f}", flush=True)
    for name, ((old,), (new,)) in medians("loop", names[:3]):
        print(f"{name:9} slows a Python loop by {old:+.1%} {new:+.1%}", flush=True)
    for side in sides:
        side.communicate()


if __name__ == "__main__":
    main()
