"""`packer.write` of a `reader.Dataset` or a `reader.Pack` needs nothing declared."""

import numpy as np
import pytest
import torch
from made_volumes import blocks, build_volumes, placed, values, write_case
from support import noise, same_samples

import packer
import reader
from reader.store.pack import store_of


def rewritten(dataset, path, **options):
    """Also checks that it gives the same values, in the same dtypes."""
    packer.write(dataset, path, **options)
    new = reader.Pack(path)
    read = reader.Dataset(new) if torch.is_tensor(dataset[0].get("image", torch.ones(1))) else new
    assert len(new) == len(dataset)
    for ours, theirs in zip(read, dataset, strict=False):
        same_samples({name: ours[name] for name in theirs}, theirs)
    return new


def described(pack):
    return {
        name: (f.kind, f.per_instance, f.keypoint_names, f.skeleton, f.flip_order)
        for name, f in pack.fields.items()
    }


@pytest.mark.parametrize(
    ("make", "dtype", "normalized"),
    [
        (lambda pack: pack, "uint8", True),
        (reader.Dataset, "uint8", True),
        (
            lambda pack: reader.split(reader.Dataset(pack), [0.5, 0.5])[0].select([3, 1, 1]),
            "uint8",
            True,
        ),
        (lambda pack: reader.Dataset(pack, normalize=False), "uint8", False),
        (
            lambda pack: reader.Dataset(
                pack, augment=[reader.CenterCrop(30), reader.RandomHorizontalFlip(1)]
            ),
            "float32",
            False,
        ),
    ],
)
def test_instances(shapes, tmp_path, make, dtype, normalized):
    new = rewritten(make(shapes), tmp_path / "p")
    assert (described(new), new.classes) == (described(shapes), shapes.classes)
    assert (new.fields["image"].dtype, bool(new.fields["image"].normalize)) == (dtype, normalized)


@pytest.mark.parametrize("normalize", ["minmax", "dataset", None])
@pytest.mark.parametrize("storage", ["zstd", "float16"])
def test_dense_fields(tmp_path, normalize, storage):
    def sample(n):
        flow = values(8, 9, 2, seed=n)
        flow[0, 0] = np.nan
        image = noise(8, 9, 2, seed=n, dtype=np.uint16) // 4
        return {"image": image, "mask": noise(8, 9) % 2, "flow": flow, "depth": values(8, 9)}

    fields = {name: {"kind": name} for name in sample(0)}
    fields["mask"] |= {"classes": ["sky", "road"], "resize": {"size": [8, 10], "fit": "pad"}}
    fields["image"] |= {"normalize": normalize, "storage": storage}
    if (normalize, storage) == ("dataset", "float16"):
        fields["image"]["normalize"] = "unit"
    packer.write([sample(n) for n in range(3)], tmp_path / "old", fields=fields)
    old = reader.Pack(tmp_path / "old")
    for dataset in (old, reader.Dataset(old)):
        new = rewritten(dataset, tmp_path / "new", overwrite=True)
        assert (described(new), new.classes) == (described(old), {0: "sky", 1: "road"})
        assert store_of(new).manifest.class_counts == store_of(old).manifest.class_counts


@pytest.mark.parametrize("zscore", ["volume", "foreground"])
def test_volumes(tmp_path, zscore):
    for n in range(2):
        write_case(tmp_path, n, values(10, 9, 6, seed=n), blocks(10, 9, 6), placed((1, 2, 3)))
    old = build_volumes(tmp_path, normalize={"zscore": zscore, "percentiles": [1, 99]})
    whole = reader.Dataset(old)
    for dataset in (old, whole, whole.augmented(reader.CenterCrop((5, 6, 7)))):
        assert described(rewritten(dataset, tmp_path / "new", overwrite=True)) == described(old)
    assert (
        rewritten(reader.Dataset(old, ["mask", "affine"]), tmp_path / "m").fields["mask"].is_volume
    )


def test_label_vectors(tmp_path):
    packer.write([{"label": n % 2} for n in range(4)], tmp_path / "a", classes=["cat", "dog"])
    packer.add_columns(tmp_path / "a", {"label": [[1, 0], [1, 1], [1, 0], [0, 1]]}, tmp_path / "a")
    new = rewritten(reader.Dataset(tmp_path / "a").select([0, 1]), tmp_path / "b")
    assert (new.classes, store_of(new).manifest.class_counts) == (
        {0: "cat", 1: "dog"},
        {0: 2, 1: 1},
    )


def test_what_is_declared_wins(shapes, tmp_path):
    fields = {"image": {"normalize": "unit", "resize": [24, 32]}, "area": {"kind": "array"}}
    classes = {label: f"c{label}" for label in shapes.classes}
    packer.write(reader.Dataset(shapes), tmp_path / "p", fields=fields, classes=classes)
    old, new = reader.Dataset(shapes, normalize=False)[3], reader.Dataset(tmp_path / "p")
    assert new.classes == classes
    assert abs(new[3]["image"].mean() - old["image"].float().mean() / 255) < 0.01
    torch.testing.assert_close(new[3]["boxes"], old["boxes"] / 2)
    torch.testing.assert_close(*(reader.to_original(s["boxes"], s) for s in (new[3], old)))


def test_a_turned_picture_becomes_its_own_original(shapes, tmp_path):
    dataset = reader.Dataset(shapes, augment=reader.RandomRotation((30, 30)))
    packer.write(dataset, tmp_path / "p")
    new = reader.Dataset(tmp_path / "p")[3]
    assert (new["original_size"].tolist(), new["resize_scale"].tolist()) == ([48, 64], [1, 1])
    assert all(torch.equal(new[name], dataset[3][name]) for name in ("image", "boxes", "masks"))


def test_fields_without_their_picture(shapes, tmp_path):
    new = rewritten(reader.Dataset(shapes, ["boxes", "masks", "labels"]), tmp_path / "p")
    assert [field.kind for field in new.fields.values()] == ["array", "array", "label"]


def test_a_picture_declared_as_an_array_stays_normalized(shapes, tmp_path):
    dataset = reader.Dataset(shapes, ["image", "boxes"])
    new = rewritten(dataset, tmp_path / "p", fields={"image": {"kind": "array"}})
    assert [field.kind for field in new.fields.values()] == ["array", "array"]


def test_views_and_mixed_labels(tmp_path):
    samples = [{"image": noise(8, 8, 3, seed=n), "label": n % 2} for n in range(4)]
    packer.write(samples, tmp_path / "a", fields={"image": {"kind": "image"}}, classes=["x", "y"])
    views = reader.Views(a=[reader.CenterCrop(6)], b=[reader.CenterCrop(5)])
    new = rewritten(reader.Dataset(tmp_path / "a", augment=views), tmp_path / "b")
    assert [field.kind for field in new.fields.values()] == ["image", "image", "label"]
    packer.write(reader.Dataset(tmp_path / "a", augment=reader.MixUp()), tmp_path / "c")
    np.testing.assert_allclose(
        reader.Pack(tmp_path / "c").column("label"), np.eye(2)[[0, 1, 0, 1]], atol=1e-6
    )


def test_a_transform_may_mean_anything(shapes, tmp_path):
    dataset = reader.Dataset(shapes, ["image", "boxes"], transform=lambda s: {"boxes": -s["boxes"]})
    assert rewritten(dataset, tmp_path / "p").fields["boxes"].kind == "array"
