import numpy as np
import pytest
import torch
from PIL import Image
from support import noise, same_samples

import packer
import reader


def test_what_goes_in_comes_back(tmp_path):
    samples = [
        {
            "chw": torch.rand(3, 4, 5),
            "points": noise(i, 2, seed=i),
            "label": i % 3,
            "weight": i / 7,
            "flag": i > 4,
            "name": f"é\0{i}",
            "tags": ["a"] * (1 + i % 2),
        }
        for i in range(9)
    ]
    result = packer.write(samples, tmp_path / "p", shard_size=600, classes={0: "zero"})
    dataset = reader.Dataset(tmp_path / "p")
    assert result["shards"] > 2
    assert dataset.classes == {0: "zero", 1: "1", 2: "2"}
    batch = next(iter(reader.Loader(dataset, 9)))
    assert (batch["chw"].shape, type(batch["points"])) == ((9, 3, 4, 5), reader.Ragged)
    for got in (dataset, dataset.pack, reader.unbatch(batch)):
        for ours, theirs in zip(got, samples, strict=True):
            same_samples(ours, theirs)
    assert (
        packer.write(samples, tmp_path / "q", shard_size=600, classes={0: "zero"})["pack_id"]
        == result["pack_id"]
    )


def test_declared_kinds_are_resized_together(tmp_path):
    mask = np.zeros((2, 20, 40), bool)
    mask[0, 4:8, 10:20] = True
    image = Image.fromarray(noise(20, 40, 3))
    sample = {
        "image": image,
        "boxes": [[10, 4, 20, 8], [5, 5, 5, 9]],
        "masks": mask,
        "score": [0.5, 0.7],
    }
    fields = {
        "image": {"resize": [10, 20], "normalize": "unit"},
        "boxes": {"kind": "boxes"},
        "masks": {"kind": "instance_masks"},
        "score": {"per_instance": True},
    }
    packer.write([sample], tmp_path / "p", fields=fields)
    got = reader.Dataset(tmp_path / "p")[0]
    np.testing.assert_allclose(
        got["image"].permute(1, 2, 0) * 255, image.resize((20, 10), Image.BILINEAR), atol=1e-3
    )
    assert (got["boxes"].tolist(), got["score"].tolist()) == ([[5, 2, 10, 4]], [0.5])
    assert np.array_equal(got["masks"], mask[:1, 1::2, 1::2])


def test_a_reader_dataset_can_be_written_again(shapes, tmp_path):
    dataset = reader.Dataset(shapes, ["image", "boxes", "path"])
    packer.write(dataset, tmp_path / "p", fields={"image": {"kind": "image"}})
    for ours, theirs in zip(reader.Dataset(tmp_path / "p"), dataset, strict=True):
        same_samples(ours, theirs)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "empty"),
        ([(1, 2)], "dicts, not tuple"),
        ([{"a": 1}, {"b": 1}], "sample 1 is not a dict with the keys"),
        ([{"a": 1}, {"a": 1.5}], "sample 1: a: float64 does not fit int64"),
        ([{"a": 1}, {"a": [1]}], "sample 1: a: expected the shape"),
        ([{"a": object()}], "sample 0: a: object"),
        (
            [{"a": Image.new("L", (2, 2))}, {"a": Image.new("RGB", (2, 2))}],
            "sample 1: a has 3 channel",
        ),
    ],
)
def test_refusals(tmp_path, samples, message):
    with pytest.raises(reader.PackError, match=message):
        packer.write(samples, tmp_path / "p")


def test_likely_mistakes_are_findings(tmp_path):
    image = Image.fromarray(noise(6, 8, 3))
    sample = {
        "image": image,
        "a": image.quantize(4),
        "b": noise(6, 8),
        "c": -torch.ones(1, 6, 8),
        "d": torch.full((3, 6, 8), 255.0),
    }
    fields = {
        "c": {"kind": "image", "normalize": "log1p"},
        "d": {"kind": "image", "normalize": "imagenet"},
    }
    findings = packer.write([sample], tmp_path / "p", fields=fields)["findings"]
    assert {f["code"]: f["examples"][0][0] for f in findings if f["level"] == "warning"} == {
        "palette_as_image": "a",
        "array_as_is": "b",
        "log_undefined": "c",
        "imagenet_range": "d",
    }
    with pytest.raises(reader.PackError, match=r"an array is \(H, W, C\)"):
        packer.write([{"x": noise(3, 8, 8)}], tmp_path / "p", fields={"x": {"kind": "image"}})
