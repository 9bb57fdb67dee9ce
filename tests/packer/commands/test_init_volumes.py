"""`packer init` on scans with label volumes, and on flow and depth. Every recipe is built."""

import json
import shutil
import sys

import cv2
import numpy as np
import pytest
import SimpleITK
import tifffile
from support import build, found, noise, save

import reader
from packer.commands.init.init import init

pytestmark = pytest.mark.usefixtures("in_this_process")
LABELS = np.zeros((4, 6, 8), np.uint8)
LABELS[1:3, 1:5, 2:4], LABELS[1:3, 1:5, 4:7] = 1, 2
MR = noise(4, 6, 8).astype(np.int16) * 3
CT = MR - 1000
CASES = (1, 2, 12)
BY_GROUP = (
    "cases in folders, {group}. If {group} is the patient, keep each on one side of a split: "
    'reader.split(dataset, [0.8, 0.2], by="group")'
)


def write(root, files, cases=CASES):
    """Each name is written for each case `i`."""
    for pattern, array in files.items():
        for i in cases:
            (path := root / pattern.format(i=i, odd=i % 2)).parent.mkdir(
                parents=True, exist_ok=True
            )
            if path.suffix == ".flo":
                cv2.writeOpticalFlow(str(path), array)
            elif path.suffix in (".png", ".ppm", ".pfm", ".jpg"):
                cv2.imwrite(str(path), array[..., ::-1] if array.ndim == 3 else array)
            elif path.suffix == ".tif":
                tifffile.imwrite(path, array, photometric="minisblack")
            else:
                SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array, isVector=False), path)


def built(path, tmp_path):
    """The notes, the first recipe's text, and the packs."""
    result = init(path, tmp_path / "out/r.yaml")
    packs = [build(recipe) for recipe in result["recipes"]]
    return " ".join(result["notes"]), (tmp_path / "out/r.yaml").read_text(), packs


def check(pack, *channels, cases=3):
    """Sorted values, since the order of the axes is not init's concern."""
    sample = pack[0]
    assert len(pack) == cases
    assert np.array_equal(np.sort(sample["mask"], None), np.sort(LABELS, None))
    assert sample["image"].shape == (*sample["mask"].shape, len(channels))
    for at, channel in enumerate(channels):
        assert np.array_equal(np.sort(sample["image"][..., at], None), np.sort(channel, None))


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".tif"])
def test_nnunet(data, tmp_path, ending):
    channels = {f"c_{{i:04}}_000{c}{ending}": MR + c for c in range(2)}
    write(data / "imagesTr", channels)
    write(data / "imagesTs", channels, cases=[7])
    write(data / "labelsTr", {f"c_{{i:04}}{ending}": LABELS})
    said = {"channel_names": {"0": "T1", "1": "T2"}, "numTraining": 3}
    said["labels"] = {"background": 0, "whole": [1, 2], "core": [2]}
    (data / "dataset.json").write_text(json.dumps(said))
    notes, recipe, (train, test) = built(data, tmp_path)
    check(train, MR, MR + 1)
    assert train.classes == {0: "background", 1: "whole (1)", 2: "core"}
    assert notes == "regions, to be joined in training: whole = [1, 2]"
    assert "zscore: volume" in recipe
    assert test.column("key") == ["c_0007"]
    image = reader.Dataset(test.path)[0]["image"].flatten(1)
    assert np.allclose([image.mean(1), image.std(1)], [[0], [1]], atol=0.01)


def test_ct_of_version_1_in_a_zip(data, tmp_path):
    write(data, {"imagesTr/{i}_0000.nii.gz": MR, "labelsTr/{i}.nii.gz": LABELS})
    write(data, {"imagesTs/{i}_0000.nii.gz": MR * 2}, cases=[7])
    write(data, {"imagesTr/{i}_0000.nii.gz": MR}, cases=[8])
    said = {"modality": {"0": "CT"}, "labels": {"0": "background", "1": "liver", "2": "no: 2"}}
    (data / "dataset.json").write_text(json.dumps(said))
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")
    notes, recipe, (train, test) = built(archive, tmp_path)
    check(train, MR)
    assert train.classes == {0: "background", 1: "liver", 2: "no: 2"}
    assert "zscore: foreground, percentiles: [0.5, 99.5]" in recipe
    assert "1 file has no partner" in notes
    # The training masks' scale holds for the test images too.
    under = MR[LABELS > 0]
    expected = (
        np.clip(MR * 2, *np.percentile(np.tile(under, 3), [0.5, 99.5])) - under.mean()
    ) / under.std()
    image = reader.Dataset(test.path)[0]["image"].numpy()
    assert np.allclose(np.sort(image, None), np.sort(expected, None), atol=0.02)


@pytest.mark.parametrize("said", ["{", "[]", '{"labels": {"a": "b"}}'])
def test_the_decathlon_with_four_axes_and_a_bad_description(data, tmp_path, said):
    write(
        data, {"imagesTr/b_{i:04}.nii.gz": np.stack([MR, CT]), "labelsTr/b_{i:04}.nii.gz": LABELS}
    )
    (data / "imagesTr/._b_0001.nii.gz").write_bytes(b"\0\5\x16\7")
    (data / "dataset.json").write_text(said)
    notes, _, (pack,) = built(data, tmp_path)
    check(pack, MR, CT)
    assert "the classes have no names" in notes


@pytest.mark.parametrize("channels", [1, 2])
def test_nnunet_in_two_dimensions(data, tmp_path, channels):
    pictures = {f"r-{{i}}_000{c}.png": noise(6, 8, 3, seed=c) for c in range(channels)}
    write(data / "imagesTr", pictures)
    write(data / "imagesTs", pictures, cases=[7])
    write(data, {"labelsTr/r-{i}.png": LABELS[1]})
    (data / "dataset.json").write_text('{"labels": {"background": 0, "road": 1, "rail": 2}}')
    _, _, (train, test) = built(data / "dataset.json", tmp_path)
    assert (len(train), len(test), train.classes[2]) == (3, 1, "rail")
    assert np.array_equal(train[0]["mask"], LABELS[1])
    assert np.array_equal(
        test[0][["image", "image_1"][channels - 1]], noise(6, 8, 3, seed=channels - 1)
    )


LAYOUTS = {
    "KiTS": {"case_{i:05}/imaging.nii.gz": CT, "case_{i:05}/segmentation.nii.gz": LABELS},
    "LiTS": {"volume-{i}.nii": CT, "segmentation-{i}.nii": LABELS},
    "BTCV": {"img/img{i:04}.nii.gz": CT, "label/label{i:04}.nii.gz": LABELS},
    "LUNA": {"subset{odd}/1.3.6.{i}.mhd": CT, "seg-lungs-LUNA16/1.3.6.{i}.mhd": LABELS},
    "PROMISE": {"Case{i:02}.mhd": MR, "Case{i:02}_segmentation.mhd": LABELS},
    "Slicer": {"p{i}.nrrd": MR, "p{i}.seg.nrrd": LABELS},
    "no word": {"a/{i}.mha": MR, "b/{i}.mha": LABELS},
    "ACDC": {"p{i}/p{i}_frame0{odd}.nii.gz": MR, "p{i}/p{i}_frame0{odd}_gt.nii.gz": LABELS},
    "BraTS": {
        "G{odd}/B_{i}/B_{i}_flair.nii.gz": MR,
        "G{odd}/B_{i}/B_{i}_t1.nii.gz": MR + 1,
        "G{odd}/B_{i}/B_{i}_t2.nii.gz": MR + 2,
        "G{odd}/B_{i}/B_{i}_seg.nii.gz": LABELS,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts(data, tmp_path, layout):
    write(data, LAYOUTS[layout])
    notes, recipe, (pack,) = built(data, tmp_path)
    *channels, _ = LAYOUTS[layout].values()
    check(pack, *channels)
    assert (notes, found(pack)) == (BY_GROUP * (layout in ("ACDC", "BraTS")), {})
    assert ("zscore: foreground" in recipe) == (channels[0] is CT)


def test_a_validation_split(data, tmp_path):
    write(data / "train", LAYOUTS["BraTS"])
    write(data / "val", LAYOUTS["BraTS"], cases=[7])
    check(built(data, tmp_path)[2][1], MR, MR + 1, MR + 2, cases=1)


def test_a_file_for_each_structure(data, tmp_path):
    organs = {f"s{{i}}/segmentations/{name}.nii.gz": LABELS for name in ("aorta", "liver")}
    write(data, {"s{i}/ct.nii.gz": CT} | organs)
    notes, _, (pack,) = built(data, tmp_path)
    check(pack, CT)
    assert "leaves out: s1/segmentations/liver.nii.gz" in notes


@pytest.mark.parametrize(
    "files",
    [
        {"scans/a{i}.nii": MR, "drawn/x{i}0.nii": LABELS},
        {"s{i}_1.tif": MR, "s{i}_2.tif": LABELS},
        {"a{i}/1.png": noise(6, 8), "a{i}_seg.nii": LABELS},
    ],
)
def test_labels_are_never_images(data, tmp_path, files):
    write(data, files)
    with pytest.raises(reader.PackError, match="seem to be label volumes"):
        init(data, tmp_path / "r.yaml")


def test_a_fourth_axis_among_slices(data, tmp_path):
    write(data, {"a{i}.nii": MR, "b.nii": np.stack([MR, MR])})
    notes, _, (pack,) = built(data, tmp_path)
    assert "b.nii: it has a fourth axis" in notes
    assert len(pack) == 12


def test_a_stray_volume_without_its_extra(data, tmp_path, monkeypatch):
    monkeypatch.setattr("packer.commands.init.contents.find_spec", lambda name: None)
    monkeypatch.delitem(sys.modules, "packer.formats.nrrd", raising=False)
    monkeypatch.setitem(sys.modules, "nrrd", None)
    write(data, {"seg.nrrd": LABELS})
    save(data / "a.png", noise(6, 8))
    assert init(data, tmp_path / "r.yaml")["notes"] == ["not used: seg.nrrd"]


ONE, TWO = noise(6, 8, 3), noise(6, 8, 3, seed=1)
FLOW = (noise(6, 8, 2) / 8 - 16).astype(np.float32)
KITTI = np.dstack([FLOW * 64 + 2**15, np.ones((6, 8))]).astype(np.uint16)
DEPTH = noise(6, 8, dtype=np.uint16)
FRAMES, BOTH = {"image": ONE, "flow": FLOW}, {"image": ONE, "image2": TWO, "flow": FLOW}
DENSE = {
    "chairs": ({"{i:05}_img1.ppm": ONE, "{i:05}_img2.ppm": TWO, "{i:05}_flow.flo": FLOW}, BOTH),
    "kitti": (
        {f"training/image_{n}/{{i:06}}_10.png": ONE // (n - 1) for n in (2, 3)}
        | {f"training/image_{n}/{{i:06}}_11.png": TWO // (n - 1) for n in (2, 3)}
        | {"training/flow_occ/{i:06}_10.png": KITTI, "training/flow_noc/{i:06}_10.png": KITTI * 0}
        | {"training/disp_occ_0/{i:06}_10.png": DEPTH, "testing/image_2/{i:06}_10.png": ONE},
        BOTH,
    ),
    "sintel": (
        {f"{render}/alley_{{odd}}/frame_{{i:04}}.png": ONE for render in ("clean", "final")}
        | {"flow/alley_{odd}/frame_{i:04}.flo": FLOW},
        FRAMES,
    ),
    "pfm": ({"rgb/{i}.png": ONE, "flow/{i}.pfm": np.dstack([FLOW, FLOW[..., 0] * 0])}, FRAMES),
    "stereo": (
        {"image_2/{i}_10.png": ONE, "image_3/{i}_10.png": TWO, "disp_occ_0/{i}_10.png": DEPTH},
        {"image": ONE, "image2": TWO, "disparity": DEPTH / 256},
    ),
    "nyu": ({"rgb/{i}.png": ONE, "depth/{i}.png": DEPTH}, {"image": ONE, "depth": DEPTH}),
    "scenes": (
        {"s{odd}/rgb_{i:05}.png": ONE, "s{odd}/sync_depth_{i:05}.png": DEPTH},
        {"image": ONE, "depth": DEPTH},
    ),
}


@pytest.mark.parametrize("layout", DENSE)
def test_flow_and_depth(data, tmp_path, layout):
    files, expected = DENSE[layout]
    write(data, files)
    (pack,) = built(data, tmp_path)[2]
    assert len(pack) == 3
    kinds = {
        n: field.kind for n, field in pack.fields.items() if field.kind not in ("text", "array")
    }
    assert kinds == {name: name.rstrip("2") for name in expected}
    for name, pixels in expected.items():
        assert np.array_equal(np.squeeze(pack[0][name]), pixels)


def test_depth_beside_masks_is_said(data, tmp_path):
    write(data, {"rgb/{i}.png": ONE, "masks/{i}.png": LABELS[1], "depth/{i}.png": DEPTH})
    notes, _, (pack,) = built(data, tmp_path)
    assert "mask" in pack.fields
    assert "depth files that are left out: depth/1.png" in notes


def test_photos_of_a_flow_are_a_class(data, tmp_path):
    write(data, {"flow/{i}.png": ONE, "crater/{i}.png": TWO})
    assert built(data, tmp_path)[2][0].classes == {0: "crater", 1: "flow"}


@pytest.mark.parametrize(
    ("folder", "samples", "field", "kind"),
    [
        ("volumes/decathlon_hippocampus", [12, 3], "mask", "mask"),
        ("volumes/spinal_mr", [4], "mask", "mask"),
        ("volumes/nrrd_pairs", [2], "mask", "mask"),
        ("volumes/mha_lung", [1], "mask", "mask"),
        ("volumes/dicom_oblique", [320], "image", "image"),
        ("dense/chairs_crops", [1], "flow", "flow"),
        ("dense/teddy_pfm", [1], "disparity", "disparity"),
    ],
)
def test_real_volumes_and_dense_sets(corpus, tmp_path, folder, samples, field, kind):
    packs = built(corpus / folder, tmp_path)[2]
    assert ([len(pack) for pack in packs], packs[0].fields[field].kind) == (samples, kind)
