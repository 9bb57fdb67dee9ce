"""Makers of small data sets, and ways to run the product."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

import packer
import reader
from packer.errors import Refused
from reader.format.manifest import Finding
from reader.store.pack import store_of

ROOT = Path(__file__).parent.parent
CORPUS = Path(os.environ.get("PACKER_CORPUS", ROOT.parent / "shared" / "corpus"))
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
WINDOWS = sys.platform == "win32"
not_on_windows = pytest.mark.skipif(WINDOWS, reason="needs what Windows, or Wine, does not have")


def noise(*shape, seed=0, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def one_image(root, annotations, size=(40, 60), **extra):
    """A COCO dict of one image. Annotations get an id, a category and a box by default."""
    save(root / "images/a.png", noise(*size, 3))
    plain = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}
    return {
        "images": [{"id": 1, "file_name": "a.png", "height": size[0], "width": size[1]}],
        "annotations": [plain | {"id": i} | a for i, a in enumerate(annotations, 1)],
        "categories": [{"id": 1, "name": "thing"}],
    } | extra


def shapes_coco(root, count=20):
    """Image i has id 100 + i and i % 4 rectangles, each with a keypoint in two corners."""
    rng, images, annotations = np.random.default_rng(1), [], []
    for i in range(count):
        height, width = rng.integers(40, 90, 2).tolist()
        save(root / f"images/{i}.png", noise(height, width, 3, seed=i))
        images.append({"id": 100 + i, "file_name": f"{i}.png", "height": height, "width": width})
        for k in range(i % 4):
            x, y, w, h = [*rng.integers(1, 20, 2).tolist(), *rng.integers(6, 20, 2).tolist()]
            annotations.append({
                "id": len(annotations) + 1,
                "image_id": 100 + i,
                "category_id": [3, 7, 9][k],
                "bbox": [x, y, w, h],
                "area": w * h,
                "iscrowd": int(k == 2),
                "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
                "keypoints": [x, y, 2, x + w, y + h, 1, 0, 0, 0],
            })  # fmt: skip
    names = ["left_eye", "right_eye", "nose"]
    categories = [
        {"id": i, "name": n, "keypoints": names} for i, n in [(7, "dog"), (3, "cat"), (9, "ox")]
    ]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco_recipe(root, coco, source=None, **keys):
    (root / "coco.json").write_text(json.dumps(coco))
    given = {"type": "coco", "annotations": str(root / "coco.json"), "images": str(root / "images")}
    return {"source": given | (source or {}), "output": str(root / "out.pack")} | keys


def build(recipe, output=None):
    return reader.Pack(packer.build(recipe, output, workers=0, overwrite=True)["output"])


def build_coco(root, coco, source=None, **keys):
    return build(coco_recipe(root, coco, source, **keys))


def build_folder(root, output, source=None, **keys):
    return build(
        {"source": {"type": "folder", "root": root} | (source or {}), **keys}, output / "out.pack"
    )


def build_pairs(root, output, members, match="name", **keys):
    source = {"type": "pairs", "root": root, "members": members, "match": match}
    return build({"source": source, **keys}, output / "out.pack")


def labelled(path, labels, **options):
    """Sample i's one pixel is i."""
    samples = [
        {"image": np.int32([[i]]), "label": n, "group": f"g{i // 5}"} for i, n in enumerate(labels)
    ]
    packer.write(samples, path / "p", fields={"image": {"kind": "image"}}, overwrite=True)
    return reader.Dataset(path / "p", **options)


def by_path(pack, field="image"):
    return {sample["path"]: sample[field] for sample in pack}


def recipe_file(root, recipe):
    (root / "recipe.yaml").write_text(json.dumps(recipe, indent=1, default=str))
    return root / "recipe.yaml"


def found(pack):
    """The warnings' counts by code."""
    return {f.code: f.count for f in pack.findings if f.level == "warning"}


def finding(pack, code):
    return next(f for f in pack.findings if f.code == code)


def split_of_0_2(*arguments, **options):
    """By the lines that the changelog gives."""
    names, page = {}, (ROOT / "CHANGELOG.md").read_text("utf-8")
    exec(page.split("```python\n")[1].split("```")[0], names)
    return names["split_of_0_2"](*arguments, **options)


def stopped(make, *arguments, **options):
    """The stops of a build that must not publish, by code. Each one's `action` has its remedies."""
    with pytest.raises(Refused) as caught:
        make(*arguments, **options)
    findings = msgspec.convert(caught.value.details["findings"], list[Finding])
    return {f.code: f for f in findings if f.level == "stop"}


def assert_builds_nothing(frozen, name, tmp_path):
    """A copy of a release's recipe, data and pack is up to date."""
    shutil.copytree(frozen, tmp_path / "copy")
    result = packer.build(tmp_path / f"copy/{name}.yaml", workers=0)
    assert (result["images_decoded"], result["tables_built"]) == (0, 0)
    old, new = (store_of(top / f"{name}.pack").manifest for top in (frozen, tmp_path / "copy"))
    if all(field.storage == "raw" for field in old.stored_fields.values()):
        assert result["pack_id"] == old.pack_id
    else:  # its indexes gain checksums
        assert result["reasons"] == [f"checksums added to {len(old.pool or old.shards)} shard(s)"]
        for shard, other in zip(old.shards + old.pool, new.shards + new.pool, strict=True):
            assert (shard.table, shard.pixels) == (other.table, other.pixels)
        for key in {*old.__struct_fields__} - {"pack_id", "shards", "pool"}:
            assert getattr(old, key) == getattr(new, key)


def cli(*arguments, status=0, **options):
    command = [sys.executable, "-m", "packer", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def same_samples(first, second):
    assert first.keys() == second.keys()
    for name in first:
        ours, theirs = np.asarray(first[name]), np.asarray(second[name])
        assert ours.dtype.name == theirs.dtype.name, f"{name}: {ours.dtype} and {theirs.dtype}"
        np.testing.assert_array_equal(ours, theirs, name)


def levels_apart(first, second):
    assert np.shape(first) == np.shape(second)
    return np.abs(np.asarray(first, np.float64) - np.asarray(second, np.float64)).max()
