import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from support import noise, same_samples, stopped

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


def test_the_id_depends_on_the_contents_alone(tmp_path):
    def pack_id(samples):
        return packer.write(samples, tmp_path / "p", overwrite=True)["pack_id"]

    name, values = "a name", np.arange(6, dtype=np.int32).reshape(2, 3)
    shared = [{"name": name, "tags": [name, name], "values": values}] * 3
    distinct = [
        {"name": " ".join(name.split()), "tags": (name, np.str_(name)), "values": values.copy()},
        {"values": np.asfortranarray(values), "tags": [name] * 2, "name": np.str_(name)},
        {"name": name, "tags": [name] * 2, "values": torch.from_numpy(values)},
    ]
    assert pack_id(shared) == pack_id(distinct)
    changes = [{}, {"name": "b"}, {"tags": [name]}, {"values": -values}]
    changes += [{"values": values.reshape(3, 2)}]
    for change in changes:
        samples = [*shared[:2], shared[2] | change]
        assert (pack_id(shared) == pack_id(samples)) == (not change)
        same_samples(reader.Pack(tmp_path / "p")[2], samples[2])


def test_samples_are_read_once_and_held_for_one_shard(tmp_path, monkeypatch):
    read, copies, alive = [], [], []

    def tracked(value):
        array = np.array(value)
        copies.append(weakref.ref(array))
        return array

    class Samples:
        def __len__(self):
            return 40

        def __getitem__(self, index):
            read.append(index)
            alive.append(sum(copy() is not None for copy in copies))
            return {"image": noise(10, 10, seed=index), "values": noise(100, seed=index)}

    write = packer.write  # imported first, or its modules would keep the patched function
    for module in ("sample_fields", "sample_values"):
        monkeypatch.setattr(f"packer.pipeline.{module}.as_array", tracked)
    fields = {"image": {"kind": "image"}}
    assert write(Samples(), tmp_path / "p", fields=fields, shard_size=800)["shards"] == 10
    assert read == list(range(40))
    assert max(alive) == 3 * 2  # the two arrays of each sample before a shard's fourth


def test_findings_name_their_sample_in_a_later_shard(tmp_path):
    samples = [{"image": noise(4, 4, seed=i) * (i != 5)} for i in range(8)]
    result = packer.write(
        samples, tmp_path / "p", fields={"image": {"kind": "image"}}, shard_size=32
    )
    (blank,) = result["findings"]
    assert (result["shards"], blank["examples"], blank["samples"]) == (4, ["sample 5"], [5])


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
    image, regions = Image.fromarray(noise(60, 80, 3)), Image.new("P", (80, 60))
    regions.putpalette([0, 0, 0, 128, 0, 0])
    regions.paste(1, (10, 10, 50, 40))
    sample = {
        "image": image,
        "a": regions,
        "b": noise(60, 80),
        "c": -torch.ones(1, 60, 80),
        "d": torch.full((3, 60, 80), 255.0),
    }
    fields = {
        "c": {"kind": "image", "normalize": "log1p"},
        "d": {"kind": "image", "normalize": "imagenet"},
    }
    stops = stopped(packer.write, [sample], tmp_path / "p", fields=fields)
    assert packer.write([sample], tmp_path / "p", fields=fields, accept=list(stops))["samples"] == 1
    assert {code: stop.examples[0][0] for code, stop in stops.items()} == {
        "palette_as_image": "a",
        "array_as_is": "b",
        "log_undefined": "c",
        "imagenet_range": "d",
    }
    with pytest.raises(reader.PackError, match=r"an array is \(H, W, C\)"):
        packer.write([{"x": noise(3, 8, 8)}], tmp_path / "p", fields={"x": {"kind": "image"}})


@pytest.mark.filterwarnings("error")
def test_flip_pairs_and_boxes_in_shares(tmp_path):
    sample = {"image": noise(20, 30, 3), "points": np.float32([[[1, 2, 2], [3, 4, 1]]])}
    sample["boxes"] = np.float32([[0.1, 0.2, 0.6, 0.9]])
    fields = {"image": {"kind": "image"}, "boxes": {"kind": "boxes"}}
    fields["points"] = {"kind": "keypoints", "flip_pairs": [[0, 1]]}
    assert list(stopped(packer.write, [sample], tmp_path / "p", fields=fields)) == ["not_in_pixels"]
    packer.write([sample], tmp_path / "p", fields=fields, accept=["not_in_pixels"])
    mirrored = reader.Dataset(tmp_path / "p", augment=[reader.RandomHorizontalFlip(1)])[0]
    assert mirrored["points"].tolist() == [[[27, 4, 1], [29, 2, 2]]]
