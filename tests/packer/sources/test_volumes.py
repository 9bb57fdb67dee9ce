"""Which files become which cases, and what a recipe for volumes may say."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from made_volumes import (
    PAIR,
    blocks,
    build_volumes,
    directions,
    expected,
    placed,
    values,
    volume_recipe,
    write_case,
    write_nifti,
    write_series,
)  # fmt: skip
from support import build_folder, finding, noise, python, recipe_file, save, stopped

import packer
from packer.errors import RecipeError
from packer.runners import pool
from reader import PackError
from reader.store.pack import store_of

SHAPE = (12, 10, 7)


@pytest.fixture
def root(tmp_path):
    for seed, case in enumerate(["a", "b", "c"]):
        image = values(*SHAPE, seed=seed, dtype=np.int16)
        write_case(tmp_path / "data", case, image, blocks(*SHAPE), placed((1, 2, 3), (5, 6, seed)))
    return tmp_path / "data"


@pytest.mark.parametrize("storage", ["raw", "zstd", "tiles"])
def test_a_case_is_a_sample(root, storage):
    pack = build_volumes(root, storage=storage)
    assert list(pack.fields) == [
        "image", "mask", "image_path", "mask_path", "key", "case",
        "affine", "original_affine", "original_size",
    ]  # fmt: skip
    assert (pack.fields["image"].shape, pack.fields["mask"].shape) == ((7, 10, 12, 1), (7, 10, 12))
    assert not pack.findings
    for case, sample in zip("abc", pack, strict=True):
        assert (sample["case"], sample["image_path"]) == (case, f"images/{case}.nii.gz")
        assert directions(sample) == "SPL"
        assert (sample["image"][..., 0] == expected(root / sample["image_path"], sample)).all()
        assert (sample["mask"] == expected(root / sample["mask_path"], sample, True)).all()
    assert sample["original_size"].tolist() == [7, 10, 12]
    assert (sample["original_affine"] == placed((1, 2, 3), (5, 6, 2))[:, [2, 1, 0, 3]]).all()


def test_files_labels_and_limit(root):
    for case, label in zip("abc", ["ill", "well", "ill"], strict=True):
        write_nifti(root / label / f"{case}.nii", values(*SHAPE), placed())
        write_nifti(root / f"masks/{case}.nii.gz", blocks(*SHAPE), placed())
    members = {"image": "{label}/{case}.nii", "mask": PAIR["mask"]}
    pack = build_volumes(root, members, source={"files": ["b", "c"]})
    assert [(s["key"], pack.classes[int(s["label"])]) for s in pack] == [
        ("c", "ill"),
        ("b", "well"),
    ]
    assert [s["key"] for s in build_volumes(root, {"image": "images"}, limit=2)] == ["a", "b"]


def test_in_an_archive(root, tmp_path):
    write_series(root / "scans/a", values(4, 6, 5), [0, 2, 4, 6])
    archive = shutil.make_archive(tmp_path / "data", "zip", root)
    for members in (PAIR, {"image": "scans/{case}"}):
        packs = [
            build_volumes(at, members, tmp_path / n) for at, n in [(root, "1"), (archive, "2")]
        ]
        assert store_of(packs[0]).manifest == store_of(packs[1]).manifest


def test_channels_from_a_list_and_a_fourth_axis(tmp_path):
    four, one = values(*SHAPE, 2), values(*SHAPE, seed=1, dtype=np.int16)
    write_nifti(tmp_path / "a_0000.nii.gz", four, placed())
    write_nifti(tmp_path / "a_0001.nii.gz", one[::-1], placed((-1, 1, 1), (11, 0, 0)))
    members = {"image": ["{case}_0000.nii.gz", "{case}_0001.nii.gz"]}
    (sample,) = build_volumes(tmp_path, members, orientation="keep")
    assert (sample["image"] == np.concatenate([four, one[..., None]], 3).swapaxes(0, 2)).all()
    write_nifti(tmp_path / "b_0000.nii.gz", one, placed())
    with pytest.raises(PackError, match=r"b_0000.nii.gz: image\[0\] b has no image\[1\]"):
        build_volumes(tmp_path, members)
    write_nifti(tmp_path / "b_0001.nii.gz", one, placed())
    with pytest.raises(PackError, match=r"differ in their channels.*b_0000.nii.gz has 2"):
        build_volumes(tmp_path, members)


@pytest.mark.parametrize("extension", ["nrrd", "nhdr", "mha", "mhd"])
def test_other_formats(root, extension):
    for member, path in PAIR.items():
        image = sitk.ReadImage(root / path.format(case="a"))
        for key in image.GetMetaDataKeys():  # writing NIfTI's as MetaImage crashes ITK under Wine
            image.EraseMetaData(key)
        sitk.WriteImage(image, root / f"a_{member}.{extension}")
    (sample,) = build_volumes(root, {member: f"{{case}}_{member}.{extension}" for member in PAIR})
    assert (sample["image"][..., 0] == expected(root / "images/a.nii.gz", sample)).all()
    assert (sample["mask"] == expected(root / "masks/a.nii.gz", sample, True)).all()


@pytest.mark.parametrize("image", ["{case}/ct", "{case}/ct/*.dcm", "{case}/ct/{number}.dcm"])
def test_a_folder_with_a_series_is_one_volume(tmp_path, image):
    for case in "ab":
        write_series(tmp_path / case / "ct", values(4, 6, 5, seed=ord(case)), [0, 2, 4, 6])
        write_nifti(tmp_path / case / "seg.nii", np.ones((5, 6, 4)), placed((-0.5, -0.7, 2)))
    pack = build_volumes(tmp_path, {"image": image, "mask": "{case}/seg.nii"})
    assert [(s["case"], s["image_path"]) for s in pack] == [("a", "a/ct"), ("b", "b/ct")]
    assert pack[1]["mask"].all() and "number" not in pack.fields


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda at: write_series(at, values(2, 6, 5), [0, 2], "x"), "b: it holds 2 DICOM series"),
        (lambda at: shutil.copy(at / "1.dcm", at / "x.dcm"), "b/1.dcm and data/b/x.dcm lie in"),
        (lambda at: (at / "1.dcm").write_bytes(b""), "b: one of its slices cannot be used"),
        (lambda at: write_series(at, values(1, 5, 5), [0]), "b: its slices differ in size"),
        (lambda at: write_series(at, values(1, 6, 5), [0], slope=1, start=3), "are shifted"),
    ],
)
def test_a_folder_that_is_no_volume(tmp_path, damage, problem):
    for case in "ab":
        write_series(tmp_path / "data" / case, values(4, 6, 5), [0, 2, 4, 6])
    damage(tmp_path / "data/b")
    with pytest.raises(PackError, match=problem):
        build_volumes(tmp_path, {"image": "data"})
    pack = build_volumes(tmp_path, {"image": "data"}, on_error="skip")
    assert [sample["key"] for sample in pack] == ["a"]


def test_stacks_that_lie_nowhere_are_left_as_stored(tmp_path):
    stack = noise(6, 6, 9)
    np.save(tmp_path / "a.npy", stack)
    tifffile.imwrite(tmp_path / "a.tif", stack // 128)
    members = {"image": "{case}.npy", "mask": "{case}.tif"}
    pack = build_volumes(tmp_path, members)
    assert (pack[0]["image"][..., 0] == stack).all() and (pack[0]["mask"] == stack // 128).all()
    assert [f.code for f in pack.findings] == ["volume_unplaced"]
    assert stopped(build_volumes, tmp_path, members, orientation="SPL").keys() == {
        "volume_unturned"
    }
    with pytest.raises(RecipeError, match=r"a.npy does not say how large its voxels are"):
        build_volumes(tmp_path, members, spacing="median")
    np.save(tmp_path / "a.npy", stack[1:])
    with pytest.raises(PackError, match="does not say where it lies; save both on one grid"):
        build_volumes(tmp_path, members)


def test_a_tiff_that_states_its_spacing(tmp_path):
    stack, metadata = noise(6, 8, 10), {"axes": "ZYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(2, 2), metadata=metadata)
    (sample,) = build_volumes(tmp_path, {"image": "*.tif"}, spacing=[0.002, 0.001, 0.001])
    means = stack.reshape(6, 4, 2, 5, 2).mean(axis=(2, 4))
    assert np.abs(sample["image"][..., 0] - means).max() <= 0.5


def test_an_array_beside_a_cube_may_be_transposed(tmp_path):
    write_nifti(tmp_path / "a.nii", values(9, 9, 9), placed())
    np.save(tmp_path / "a.npy", blocks(9, 9, 9))
    members = {"image": "{case}.nii", "mask": "{case}.npy"}
    assert stopped(build_volumes, tmp_path, members).keys() == {"pair_unplaced"}


def test_a_nifti_with_no_form(root):
    write_nifti(root / "masks/b.nii.gz", blocks(*SHAPE), None)
    pack = build_volumes(root)
    assert finding(pack, "pair_by_index").count == 1 and (pack[1]["mask"] == pack[0]["mask"]).all()
    write_nifti(root / "images/b.nii.gz", values(*SHAPE), None)
    assert stopped(build_volumes, root)["volume_unturned"].samples == [1]
    for keys in ({"orientation": "keep"}, {"accept": ["volume_unturned"]}):
        assert (build_volumes(root, **keys)[1]["mask"] == blocks(*SHAPE).T).all()
    with pytest.raises(RecipeError, match=r"b.nii.gz does not say how large its voxels are"):
        build_volumes(root, spacing=[1, 1, 2])


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"resize": [8, 8]}, "resize: volumes are not resized; set spacing"),
        ({"storage": {"jpeg": 90}}, "jpeg holds no volumes"),
        ({"fields": {"mask": {"kind": "depth"}}}, "a volume is an image or a mask"),
        ({"channels": "rgb"}, "keeps the channels of its files"),
        ({"orientation": "SIL"}, "orientation: expected .* such as SPL, got 'SIL'"),
        ({"spacing": [1, 1]}, r"spacing: expected .*\[D, H, W\]"),
        ({"normalize": {"percentiles": [1, 99], "window": [0, 1]}}, "percentiles goes with zscore"),
        ({"normalize": {"zscore": "foreground"}, "fields": {}}, "needs a member with kind: mask"),
    ],
)
def test_keys_that_do_not_suit_volumes(root, keys, problem):
    with pytest.raises(RecipeError, match=problem):
        build_volumes(root, **keys)


@pytest.mark.parametrize(
    "keys", [{"spacing": "median"}, {"orientation": "keep"}, {"normalize": {"zscore": "volume"}}]
)
def test_keys_that_suit_only_volumes(tmp_path, keys):
    save(tmp_path / "data/a.png", noise(4, 4))
    with pytest.raises(RecipeError, match="volumes"):
        build_folder(tmp_path / "data", tmp_path, **keys)
    with pytest.raises(PackError, match="it is one picture or slice, not a volume"):
        build_volumes(tmp_path, {"image": "data"})


def test_mask_keys_and_lint(root):
    masks = {"a": blocks(*SHAPE) * 1.0, "b": blocks(*SHAPE).astype(np.int32)}
    for case, mask in masks.items():
        write_nifti(root / f"masks/{case}.nii.gz", mask, placed((1, 2, 3), (5, 6, ord(case) - 97)))
    keys = {"kind": "mask", "map": {2: 1}, "classes": ["air", "organ"]}
    pack = build_volumes(root, fields={"mask": keys})
    assert pack.fields["mask"].dtype == "uint8"
    assert store_of(pack).manifest.class_counts == {0: 3 * (840 - 87), 1: 3 * 87}
    assert (
        build_volumes(root, fields={"mask": {"kind": "mask", "threshold": 2}})[0]["mask"].sum()
        == 27
    )
    write_nifti(root / "masks/a.nii.gz", masks["a"] * 300, placed((1, 2, 3), (5, 6, 0)))
    assert build_volumes(root)[0]["mask"].max() == 600
    with pytest.raises(PackError, match=r"a.nii.gz: slice 1: it holds 300, which classes does not"):
        build_volumes(root, fields={"mask": keys})
    write_nifti(root / "masks/a.nii.gz", np.sign(masks["a"]) * 255, placed((1, 2, 3), (5, 6, 0)))
    stops = stopped(build_volumes, root, fields={"mask": {"kind": "mask", "map": {2: 1}}})
    assert stops["mask_codes_differ"].samples == [0]
    pack = build_volumes(root, fields={"mask": {"kind": "mask", "map": {2: 1, 255: 1}}})
    assert [sample["mask"].sum() for sample in pack] == [87] * 3


def test_a_rebuild_decodes_only_what_changed(root):
    def decoded(**keys):
        recipe = volume_recipe(root, shard_size=1, **keys)
        return packer.build(recipe, root / "p", workers=0)["images_decoded"]

    assert [decoded(), decoded(), decoded(normalize="minmax")] == [6, 0, 0]
    write_nifti(root / "masks/b.nii.gz", blocks(*SHAPE), placed((1, 2, 3), (6, 6, 1)))
    assert decoded() == 1
    changes = [{"orientation": "IPL"}, {"spacing": [3, 2, 2]}, {"spacing": [3, 2, 2.01]}]
    changes += [{"normalize": {"zscore": "volume", "percentiles": [low, 99]}} for low in (1, 2)]
    assert [decoded(**keys) for keys in changes * 2] == [6, 6, 6, 3, 3] + [0] * 5


def test_a_build_that_resamples_nothing_loads_no_numba(root):
    code = "import packer, sys; packer.build(sys.argv[1], workers=0); print('numba' in sys.modules)"
    assert python(code, recipe_file(root, volume_recipe(root))) == "False\n"


def test_no_more_workers_run_than_fit(root, monkeypatch):
    busy, start = [], pool._Worker.start
    monkeypatch.setattr(pool, "available_memory", lambda: 0)
    monkeypatch.setattr(pool._Worker, "start", lambda w, *job: (busy.append(w), start(w, *job)))
    result = packer.build(volume_recipe(root, shard_size=1), root / "p", workers=3)
    assert len(set(busy)) == 1
    assert result["pack_id"] == store_of(build_volumes(root, shard_size=1)).manifest.pack_id


def test_masks_that_would_train_wrongly(root):
    assert stopped(build_volumes, root, fields={}).keys() == {"mask_as_image"}
    for case in "abc":
        mask = (np.sign(blocks(*SHAPE)) * 255).astype(np.uint8)
        write_case(root, case, values(*SHAPE), mask, placed())
    pack = build_volumes(root, fields={"mask": {"kind": "mask", "classes": ["air", "organ"]}})
    assert (finding(pack, "mask_all_ignored").level, pack[0]["mask"].sum()) == ("note", 87)
