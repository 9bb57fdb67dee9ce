"""Makers of small tables of instances."""

import csv
import json

import numpy as np
from support import build, noise, save

SIZE = 40, 60
# Picture, class, and x, y, width, height. The rows of a.png are apart, and c.png has no instance.
BOXES = [("a", "dog", 5, 6, 20, 10), ("b", "cat", 30, 2, 12, 30), ("a", "cat", 33, 21, 9, 15)]
CORNERS = {"a.png": [[5, 6, 25, 16], [33, 21, 42, 36]], "b.png": [[30, 2, 42, 32]], "c.png": []}


def pictures(root, names="abc", size=SIZE):
    for seed, name in enumerate(names):
        save(root / f"{name}.png", noise(*size, 3, seed=seed))


def written(path, rows):
    """`rows` are lists for a CSV file, and dicts for JSON lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="") as file:
        if isinstance(rows[0], dict):
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file).writerows(rows)
    return path


def packed(root, rows, top=None, output="out.pack", **keys):
    if not any(root.rglob("*.png")):
        pictures(root)
    table = written(root / ("t.jsonl" if isinstance(rows[0], dict) else "t.csv"), rows)
    return build(
        {"source": {"type": "table", "table": table, **keys}, **(top or {})}, root / output
    )


def values(pack, name):
    return {sample["path"]: np.asarray(sample[name]).tolist() for sample in pack}


def blob(size, x, y, wide, high):
    """A slanted ellipse."""
    down, across = np.indices(size)
    return ((across - x + (down - y) / 3) / wide) ** 2 + ((down - y) / high) ** 2 <= 1


def runs(mask, order="F", first=1, relative=False):
    """Pixel by pixel, as Kaggle describes it."""
    pairs, end = [], 0
    for at, pixel in enumerate(mask.ravel(order)):
        if pixel and pairs and end == at:
            pairs[-1][1] += 1
        elif pixel:
            pairs.append([at - end if relative else at + first, 1])
        end = at + 1 if pixel else end
    return " ".join(f"{start} {length}" for start, length in pairs)
