"""Feeds mutated input to packer's own parsers. Anything but a result or a PackError stops it.

Kernels write into buffers with guard bytes on both sides, which are checked after each batch.
"""

import argparse
import copy
import gzip
import json
import random
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from make_example_data import coco as draw_coco

import packer
import reader
from packer import formats
from packer.files.locators import locate
from packer.formats.detached import read_whole
from packer.formats.interface import DecodeRequest
from packer.recipe.loading import load_recipe
from packer.sources.paths.pattern import Pattern
from packer.sources.tables.delimited import read_table
from reader.batches.host import HostBackend
from reader.batches.memory import Memory

Case = Callable[[random.Random], object]
ODD: list[Any] = [
    None, True, 0, 1, -1, 3, 255, 2**31, 2**63, -(2**70), 0.5, 1e300, float("nan"), "", "x", "7",
    "raw", "zstd", "jpeg", "flat", "float16", "int64", "str", "mask", "boxes", "minmax", "../x",
    "\ud800", [], [None], [1, 2], [[1]], {}, {"counts": "0", "size": [1, 1]},
]  # fmt: skip
TOKENS = [
    *"{}[]*?:,-#&!|>'\"\\/.%\n\t 019",
    "**/",
    "!!",
    "!!binary ",
    "<<: ",
    "&a ",
    "*a",
    "\0",
    "é",
]
RECIPE = """\
source: {type: pairs, members: {a: "{n}/a.png", b: b}, match: name}
resize: {size: [4, 5], fit: pad}
normalize: {minmax: {from: a, to: [0, 1]}}
fields:
  b: {kind: mask, map: {255: 1}}
shard_size: 5MB
limits: {nesting: 20}
"""
NRRD = """\
NRRD0004
type: short
dimension: 4
space: left-posterior-superior
sizes: 2 5 4 3
space directions: none (1,0,0) (0,1,0) (0,0,2.5)
kinds: list domain domain domain
endian: big
encoding: gzip
space origin: (1,2,3)
data file: voxels
"""
METAIMAGE = """\
NDims = 3
CompressedData = True
TransformMatrix = 1 0 0 0 1 0 0 0 1
Offset = 1 2 3
ElementSpacing = 1 1 2.5
DimSize = 5 4 6
ElementType = MET_SHORT
ElementDataFile = voxels
"""
GUARD = 256


def mutated_text(text: str, draws: random.Random) -> str:
    for _ in range(draws.randint(1, 3)):
        at = draws.randrange(len(text) + 1)
        text = text[:at] + draws.choice([*TOKENS, ""]) + text[at + draws.choice([0, 0, 1, 4]) :]
    return text


def mutated_tree(tree: Any, draws: random.Random) -> Any:
    tree, places = copy.deepcopy(tree), []
    holders = [tree]
    for holder in holders:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            holders += [holder[key]] if isinstance(holder[key], dict | list) else []
    for holder, key in draws.sample(places, draws.randint(1, 2)):
        holder[key] = draws.choice(ODD)
    return tree


class Guarded(Memory):
    def __init__(self) -> None:
        super().__init__()
        self.buffers: list[np.ndarray] = []

    def empty(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        plain = np.empty(shape, dtype)
        self.buffers.append(np.full(plain.nbytes + 2 * GUARD, 0xA5, np.uint8))
        return self.buffers[-1][GUARD:-GUARD].view(dtype).reshape(shape)


def read_all(path: Path, draws: random.Random) -> None:
    augment = draws.choice(
        [[], [reader.RandomResizedCrop(draws.randint(1, 40)), reader.RandomFlip()]]
    )
    dataset, target = reader.Dataset(path, augment=augment), Guarded()
    try:
        dataset._batch(dataset._request(np.arange(min(len(dataset), 8))), HostBackend(target))
    finally:
        if any((b[:GUARD] != 0xA5).any() or (b[-GUARD:] != 0xA5).any() for b in target.buffers):
            raise RuntimeError("a kernel wrote out of bounds")
    dataset.pack[0]


def small_coco(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The content of a COCO file of two images, and a recipe for it."""
    draw_coco(folder, np.random.default_rng(0))
    content = json.loads((folder / "instances.json").read_text())
    content |= {"images": content["images"][:2], "annotations": content["annotations"][:3]}
    height, width = content["images"][0]["height"], content["images"][0]["width"]
    rle = {"counts": [5, 9, height * width - 14], "size": [height, width]}
    content["annotations"][0] |= {"segmentation": rle, "keypoints": [5, 6, 2]}
    (folder / "instances.json").write_text(json.dumps(content))
    source = {"type": "coco", "annotations": folder / "instances.json", "images": folder}
    return content, {
        "source": source,
        "resize": [20, 30],
        "normalize": "minmax",
        "output": folder / "p",
    }


def recipe(folder: Path) -> Case:
    def case(draws: random.Random) -> object:
        (folder / "r.yaml").write_text(mutated_text(RECIPE, draws))
        return load_recipe(folder / "r.yaml")

    return case


def pattern(folder: Path) -> Case:
    def case(draws: random.Random) -> object:
        written = mutated_text("x/**/{a}_{b}/?*.png", draws)
        return Pattern(written, ()).match("q/" + "a_" * 30 + "/b.png")

    return case


def table(folder: Path) -> Case:
    def case(draws: random.Random) -> object:
        (folder / "t.csv").write_text(mutated_text('path,label\na.png,1\n"b,c.png",2\n', draws))
        return read_table(locate(folder, "t.csv"), ["path", "label"]).rows

    return case


def mutated_bytes(data: bytes, draws: random.Random) -> bytes:
    at = draws.randrange(len(data))
    return data[:at] + draws.randbytes(1) + data[at + draws.choice([0, 1, 1, len(data)]) :]


def decode_all(data: bytes) -> object:
    header = formats.probe(data, 10**6)
    frames = formats.decode(data, DecodeRequest(), print)
    return [frames(n).reshape(*header.size, header.channels) for n in range(header.frames or 1)]


def _detached(path: Path, header: str, voxels: bytes) -> Case:
    def case(draws: random.Random) -> object:
        in_header = draws.random() < 0.8
        path.write_bytes((mutated_text(header, draws) if in_header else header).encode())
        path.with_name("voxels").write_bytes(voxels if in_header else mutated_bytes(voxels, draws))
        return decode_all(read_whole(locate(path)))

    return case


def flo(folder: Path) -> Case:
    data = b"PIEH" + np.array([3, 2], "<i4").tobytes() + bytes(48)
    return lambda draws: decode_all(mutated_bytes(data, draws))


def coco(folder: Path) -> Case:
    content, keys = small_coco(folder)

    def case(draws: random.Random) -> None:
        (folder / "instances.json").write_text(json.dumps(mutated_tree(content, draws)))
        read_all(packer.build(keys, workers=0)["output"], draws)

    return case


def manifest(folder: Path) -> Case:
    pack = Path(packer.build(small_coco(folder)[1], workers=0)["output"])
    content = json.loads((pack / "manifest.json").read_text())

    def case(draws: random.Random) -> None:
        (pack / "manifest.json").write_text(json.dumps(mutated_tree(content, draws)))
        read_all(pack, draws)

    return case


def _shard_bytes(folder: Path, pattern: str, runs_only: bool = False, **keys: Any) -> Case:
    pack = Path(packer.build(small_coco(folder)[1] | keys, workers=0)["output"])
    files = {path: path.read_bytes() for path in sorted(pack.glob(pattern))}
    stretches = {path: (0, len(data)) for path, data in files.items()}
    if runs_only:
        path = pack / json.loads((pack / "manifest.json").read_text())["shards"][0]["table"]["name"]
        runs = pa.ipc.open_file(files[path]).get_batch(0)["masks"].buffers()[-1].to_pybytes()
        stretches = {path: (files[path].index(runs), files[path].index(runs) + len(runs))}

    def case(draws: random.Random) -> None:
        path = draws.choice(list(stretches))
        data = bytearray(files[path])
        at = draws.randrange(*stretches[path])
        if runs_only and draws.random() < 0.3:  # swapped runs still cover the picture
            at = min(at // 4 * 4, stretches[path][1] - 8)
            data[at : at + 8] = data[at + 4 : at + 8] + data[at : at + 4]
        else:
            data[at] = draws.choice([0, 1, 127, 128, 255, draws.randrange(256)])
        # A copy each time: an error keeps the file mapped, and then Windows cannot rewrite it.
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
            trial = shutil.copytree(pack, Path(scratch, "p"))
            (trial / path.relative_to(pack)).write_bytes(data)
            read_all(trial, draws)

    return case


TARGETS: dict[str, Callable[[Path], Case]] = {
    "recipe": recipe,
    "pattern": pattern,
    "table": table,
    "nrrd": lambda folder: _detached(folder / "a.nhdr", NRRD, gzip.compress(bytes(range(240)))),
    "metaimage": lambda folder: _detached(folder / "a.mhd", METAIMAGE, zlib.compress(bytes(240))),
    "flo": flo,
    "coco": coco,
    "manifest": manifest,
    "runs": lambda folder: _shard_bytes(folder, "shards/*.arrow", runs_only=True),
    "arrow": lambda folder: _shard_bytes(folder, "shards/*.arrow"),
    "jpeg": lambda folder: _shard_bytes(folder, "shards/*.npy", storage="jpeg"),
    "zstd": lambda folder: _shard_bytes(folder, "shards/*.npy", storage="zstd"),
}


def run(target: str, count: int, seed: int, folder: Path) -> Counter[str]:
    case, outcomes = TARGETS[target](folder), Counter[str]()
    for number in range(seed, seed + count):
        try:
            with np.errstate(all="ignore"):
                case(random.Random(number))
            outcomes["accepted"] += 1
        except reader.PackError:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"to repeat it: scripts/fuzz.py {target} --seed {number} --count 1")
            raise
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.targets:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, dict(run(name, arguments.count, arguments.seed, Path(scratch))), flush=True)
