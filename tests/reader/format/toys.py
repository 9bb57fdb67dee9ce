"""A storage and a pixel kind that only the two tables know of. `test_tables.py` runs this."""

import sys
from pathlib import Path

import numpy as np
import pytest

from reader.format import codecs, kinds


class Inverted(codecs.Codec):
    version = 4
    encoded = True
    reads = "whole"

    def needs(self, dtype, channels):
        return "no doubles" if dtype == "float64" else None

    def encode(self, pixels, quality):
        return bytes(255 - byte for byte in pixels.tobytes())

    def decode(self, data, field, sides):
        return super().decode(~data, field, sides)


class Normals(kinds.DenseKind):
    version = 5
    holds = "directions"
    channels = 3
    fill = -2
    never_normalized = "a normal has unit length"


codecs.CODECS["inverted"] = Inverted()
kinds.KINDS["normals"] = Normals()

import packer  # noqa: E402  The types of recipes and manifests are made from the tables on import.
import reader  # noqa: E402
from reader.store.pack import store_of  # noqa: E402

ROOT = Path(sys.argv[1])
RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(0, 256, (12, 16, 3), np.uint8)
NORMALS = RANDOM.uniform(-1, 1, (12, 16, 3)).astype(np.float32)


def written(name, normals=NORMALS, image=None, **keys):
    fields = {"image": {"kind": "image", **(image or {})}, "normals": {"kind": "normals", **keys}}
    packer.write([{"image": IMAGE, "normals": normals}], ROOT / name, fields=fields)
    return reader.Pack(ROOT / name)


def first_sample(pack, *steps):
    sample = reader.Dataset(pack, augment=list(steps))[0]
    return [sample[name].permute(1, 2, 0).numpy() for name in ("image", "normals")]


def check_the_storage():
    fields = {"image": {"kind": "image", "storage": "inverted"}}
    packer.write([{"image": IMAGE}], ROOT / "images", fields=fields)
    manifest = store_of(reader.Pack(ROOT / "images")).manifest
    stored = np.load(ROOT / "images" / manifest.shards[0].pixels["image"].name)
    assert stored.tobytes() == (255 - IMAGE).tobytes()
    assert manifest.format_version == 4
    with pytest.raises(reader.PackError, match="inverted holds no doubles"):
        written("doubles", NORMALS.astype(np.float64), storage="inverted")
    with pytest.raises(reader.PackError, match="use raw, zstd, tiles or inverted"):
        written("lossy", storage="jpeg")


def check_both_in_batches():
    pack = written("both", image={"storage": "inverted"}, storage="inverted")
    assert store_of(pack).manifest.format_version == 5
    assert np.array_equal(pack[0]["image"], IMAGE)
    assert np.array_equal(pack[0]["normals"], NORMALS)
    image, normals = first_sample(pack, reader.CenterCrop((4, 20), pad_if_needed=True))
    assert np.array_equal(image[:, 2:18], IMAGE[4:8])
    wider = np.pad(NORMALS[4:8], [(0, 0), (2, 2), (0, 0)], constant_values=-2)
    assert np.array_equal(normals, wider)
    _, normals = first_sample(pack, reader.Resize((24, 32)))
    assert np.array_equal(normals, NORMALS.repeat(2, 0).repeat(2, 1))
    with pytest.raises(reader.PackError, match="cannot blend the directions of 'normals'"):
        first_sample(pack, reader.MixUp())
    with pytest.raises(reader.PackError, match="nothing that lies on it"):
        first_sample(pack, reader.Views(a=[reader.CenterCrop(4)], b=[reader.CenterCrop(2)]))


def check_the_kind_in_a_recipe():
    for name, pixels in (("image", IMAGE), ("normals", NORMALS)):
        (ROOT / name).mkdir()
        np.save(ROOT / name / "a.npy", pixels)
    recipe = {
        "source": {"type": "pairs", "root": ROOT, "members": {n: n for n in ("image", "normals")}},
        "output": ROOT / "built",
        "resize": {"size": [24, 40], "fit": "pad"},
        "storage": "inverted",
    }
    packer.build(recipe | {"fields": {"normals": {"kind": "normals"}}}, workers=0)
    doubled = NORMALS.repeat(2, 0).repeat(2, 1)
    padded = np.pad(doubled, [(0, 0), (0, 8), (0, 0)], constant_values=-2)
    assert np.array_equal(reader.Pack(ROOT / "built")[0]["normals"], padded)
    with pytest.raises(reader.PackError, match="image, mask, flow, depth, disparity or normals"):
        packer.build(recipe | {"fields": {"normals": {"kind": "albedo"}}}, workers=0)
    with pytest.raises(reader.PackError, match="unit length and is never normalized"):
        written("normalized", normalize="minmax")
    with pytest.raises(reader.PackError, match=r"2 channel.*a normals has 3"):
        written("two", NORMALS[..., :2])
    assert packer.preview(ROOT / "built").width


check_the_storage()
check_both_in_batches()
check_the_kind_in_a_recipe()
