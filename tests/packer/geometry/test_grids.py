"""Volumes in world coordinates, against SimpleITK, nibabel and formulas."""

import itertools
import shutil

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from made_volumes import (
    blocks,
    build_volumes,
    directions,
    expected,
    placed,
    values,
    write_case,
    write_nifti,
    write_series,
)  # fmt: skip
from support import finding, found, levels_apart, stopped

from reader import PackError

SHAPE = (12, 10, 7)
OBLIQUE = placed((0.9, 1.1, 2.5), (-30.3, 12.7, 101.9), degrees=17)


def spacing_of(sample):
    return np.linalg.norm(sample["affine"][:3, :3], axis=0)


def world(sample):
    """(D, H, W, 3): each voxel's place."""
    indices = np.moveaxis(np.indices(sample["image"].shape[:3]), 0, -1)
    return nibabel.affines.apply_affine(sample["affine"], indices)


def assert_as_in_itk(root, sample, tolerance=0.05, **options):
    image = expected(root / sample["image_path"], sample, **options)
    assert levels_apart(sample["image"][..., 0], image) <= tolerance
    assert (sample["mask"] == expected(root / sample["mask_path"], sample, True)).all()


@pytest.mark.parametrize("spacing", [{}, {"spacing": [5, 2.2, 1.8]}])
def test_one_scan_saved_in_every_orientation(tmp_path, spacing):
    orders, signs = itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)
    for case, (order, flips) in enumerate(zip([*orders] * 2, signs, strict=False)):
        image = nibabel.Nifti1Image(values(*SHAPE), OBLIQUE).as_reoriented(np.c_[order, flips])
        mask = nibabel.Nifti1Image(blocks(*SHAPE), OBLIQUE).as_reoriented(np.c_[order[::-1], flips])
        write_case(
            tmp_path, case, *(scan.dataobj for scan in (image, mask)), image.affine, mask.affine
        )
    pack = build_volumes(tmp_path, **spacing)
    assert len(pack) == 8 and not found(pack)
    for sample in pack:
        assert levels_apart(sample["image"], pack[0]["image"]) <= (0.05 if spacing else 0)
        assert (sample["mask"] == pack[0]["mask"]).all()
        assert levels_apart(sample["affine"], pack[0]["affine"]) < 1e-4
    assert spacing or (sample["image"][..., 0] == values(*SHAPE).T[:, ::-1, ::-1]).all()


@pytest.mark.parametrize("orientation", ["SPL", "RAS", "AIL"])
def test_spacing_and_orientation(tmp_path, orientation):
    write_case(tmp_path, "a", values(*SHAPE), blocks(*SHAPE), OBLIQUE)
    (sample,) = build_volumes(tmp_path, spacing=[1.37, 0.69, 1.93], orientation=orientation)
    assert directions(sample) == orientation and np.allclose(spacing_of(sample), [1.37, 0.69, 1.93])
    assert_as_in_itk(tmp_path, sample)
    centre = nibabel.affines.apply_affine(OBLIQUE, np.subtract(SHAPE, 1) / 2)
    assert levels_apart(world(sample).mean(axis=(0, 1, 2)), centre) < 1e-4


@pytest.mark.parametrize("keys", [{}, {"spacing": [1.37, 0.69, 1.93], "padding": -5}])
def test_members_on_other_grids(tmp_path, keys):
    other = placed((-0.63, 0.8, 1.7), (-21, 12, 105), degrees=-8)
    write_case(tmp_path, "a", values(*SHAPE), blocks(*SHAPE), OBLIQUE, other)
    write_nifti(tmp_path / "pet/a.nii.gz", values(*SHAPE, seed=1), other)
    members = {"image": "images", "mask": "masks", "pet": "pet"}
    assert "members_apart" in stopped(build_volumes, tmp_path, members, **keys)
    pack = build_volumes(tmp_path, members, accept=["members_apart", "labels_gone"], **keys)
    assert_as_in_itk(tmp_path, pack[0])
    pet = expected(tmp_path / "pet/a.nii.gz", pack[0], fill=keys.get("padding"))
    assert levels_apart(pack[0]["pet"][..., 0], pet) < 0.05 and pack[0]["mask"].any()
    assert "pet/a.nii.gz covers" in finding(pack, "members_apart").examples[-1]


def test_masks_that_are_cut_out_or_reach_outside(tmp_path):
    for case, corner in enumerate([(2, 1, 1), (-3, 0, 0), (10, 0, 0)]):
        moved = OBLIQUE @ nibabel.affines.from_matvec(np.eye(3), corner)
        write_case(tmp_path, case, values(*SHAPE), blocks(9, 8, 5), OBLIQUE, moved)
    stops = stopped(build_volumes, tmp_path, accept=["members_apart"])
    assert (stops.keys(), stops["labels_gone"].samples) == ({"labels_gone"}, [2])
    pack = build_volumes(tmp_path, accept=["members_apart", "labels_gone"])
    for sample in pack:
        assert_as_in_itk(tmp_path, sample)
    assert finding(pack, "members_apart").samples == [2]
    lost = [example.split(": ")[1] for example in finding(pack, "labels_outside").examples]
    assert lost == ["15 voxels of masks/1.nii.gz", "87 voxels of masks/2.nii.gz"]
    write_nifti(tmp_path / "masks/0.nii.gz", blocks(*SHAPE), np.eye(4))
    with pytest.raises(PackError, match=r"masks/0.nii.gz: it lies nowhere in images/0.nii.gz"):
        build_volumes(tmp_path)


def test_a_class_that_a_wide_spacing_loses(tmp_path):
    mask = blocks(*SHAPE)
    mask[0, 0, 0] = 7
    write_case(tmp_path, "a", values(*SHAPE), mask, placed())
    pack = build_volumes(tmp_path, spacing=[1, 1, 3])
    assert "7 of masks/a.nii.gz" in finding(pack, "labels_lost").examples[0]
    with pytest.raises(PackError, match="set a wider spacing"):
        build_volumes(tmp_path, spacing=[0.001] * 3)


@pytest.mark.parametrize("value", [1, 255])
def test_a_mask_that_a_wide_spacing_empties(tmp_path, value):
    mask = np.zeros(SHAPE, np.uint8)
    mask[0, 0, 0] = value
    write_case(tmp_path, "a", values(*SHAPE), mask, placed())
    assert stopped(build_volumes, tmp_path, spacing=[1, 1, 3]).keys() == {"labels_gone"}
    assert build_volumes(tmp_path, spacing=[1, 1, 1])[0]["mask"].sum() == value


def test_a_mask_of_0_and_255_that_lies_outside(tmp_path):
    mask = np.zeros(SHAPE, np.uint8)
    mask[-1] = 255
    write_case(tmp_path, "a", values(*SHAPE), mask, placed(), placed(origin=(2, 0, 0)))
    assert stopped(build_volumes, tmp_path).keys() == {"labels_gone"}
    ignored = {"mask": {"kind": "mask", "map": {255: 255}}}
    assert not build_volumes(tmp_path, fields=ignored)[0]["mask"].any()


def test_a_part_of_a_case_may_come_first(tmp_path):
    write_nifti(tmp_path / "whole.nii", whole := values(*SHAPE), placed())
    write_nifti(tmp_path / "part.nii", whole[2:5], placed(origin=(2, 0, 0)))
    members = {"whole": "whole.nii", "part": "part.nii"}
    assert stopped(build_volumes, tmp_path, members).keys() == {"members_apart"}
    (sample,) = build_volumes(tmp_path, dict(reversed(members.items())))
    assert np.array_equal(sample["whole"], sample["part"])


def test_unlike_scans_the_median_and_like(tmp_path):
    for case, spacing in enumerate([(0.7, 0.8, 1), (-0.8, 0.9, 5), (0.9, 0.6, 1.2)]):
        image = values(*SHAPE, seed=case)
        write_case(tmp_path / "train", case, image, blocks(*SHAPE), placed(spacing))
    pack = build_volumes(tmp_path / "train", orientation="keep")
    assert [(f.code, f.samples) for f in pack.findings] == [
        ("orientations_differ", [1]), ("spacings_differ", [1]),
    ]  # fmt: skip
    train = build_volumes(tmp_path / "train", spacing="median", orientation="IPL")
    write_case(tmp_path / "val", 0, values(*SHAPE, dtype=np.int16), blocks(*SHAPE), placed())
    for keys in ({}, {"spacing": "median"}):
        val = build_volumes(tmp_path / "val", like=tmp_path / "train/out.pack", **keys)
        assert not (found(train) or found(val)) and val.fields["image"].dtype == "float32"
        for sample in (*train, *val):
            assert np.allclose(spacing_of(sample), [1.2, 0.8, 0.8]) and directions(sample) == "IPL"
    val = build_volumes(tmp_path / "val", like=tmp_path / "train/out.pack", spacing=[1, 1, 1])
    assert found(val) == {"like_grid_differs": 1}


@pytest.mark.parametrize("heights", [[0, 2, 4, 6, 8, 10], [0, 2, 4, 8, 10], [0, 1, 2.5, 3, 7, 11]])
@pytest.mark.parametrize("keys", [{}, {"spacing": [1.3, 0.9, 1.7], "orientation": "LSA"}])
def test_uneven_slices_under_a_tilted_gantry(tmp_path, heights, keys):
    """Each voxel's value is a linear function of its place, which interpolation keeps."""
    z, row, column = np.meshgrid(heights, range(6), range(8), indexing="ij")
    slices = 100 * z - 60 * (0.7 * row + 0.3 * z) + 20 * (0.5 * column)
    write_series(tmp_path / "a", slices, heights, slope=0.3)
    pack = build_volumes(tmp_path, {"image": "a"}, **keys)
    assert found(pack) == ({} if heights[3] == 6 else {"slices_uneven": 1})
    assert finding(pack, "gantry_tilted").examples == ["a: by 16.7 degrees in a"]
    inner = (slice(1, -1),) * 3
    assert (
        levels_apart(pack[0]["image"][inner][..., 0], world(pack[0])[inner] @ [-20, 60, 100]) <= 1
    )


def test_an_uneven_series_on_an_oblique_grid(tmp_path):
    heights = [0, 1, 2.5, 3, 7, 11]
    write_series(tmp_path / "a", np.multiply.outer(heights, np.full((20, 30), 100)), heights)
    write_nifti(tmp_path / "a.nii", values(4, 4, 4), placed(origin=(-8, -8, 3), degrees=20))
    (sample,) = build_volumes(tmp_path, {"image": "a.nii", "ct": "a"})
    assert levels_apart(sample["ct"][..., 0], world(sample)[..., 2] * 100) <= 1


@pytest.mark.parametrize("scanner", ["philips", "hitachi"])
def test_a_series_and_the_nifti_made_from_it(corpus, tmp_path, scanner):
    root = corpus / "volumes/dicom_oblique" / scanner / "anatomical"
    names = ["001", "001_ground_truth.nii.gz", "001_ground_truth_reoriented.nii.gz"]
    first, *others = (build_volumes(root, {"image": name}, tmp_path / name)[0] for name in names)
    for other in others:
        assert (first["image"] == other["image"]).all()
        assert levels_apart(world(first), world(other)) < 0.01
    series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(root / "001")))
    assert (first["image"][..., 0] == expected(series, first, nearest=True)).all()


@pytest.mark.parametrize(
    ("folder", "image", "mask", "spacing"),
    [
        ("spinal_mr/mt", "mt1.nii.gz", "mt1_seg.nii.gz", [7.3, 1.13, 1.13]),
        ("spinal_mr/t2", "t2.nii.gz", "t2_seg-manual.nii.gz", [1.37, 1.13, 1.13]),
        ("mha_lung", "*_small.mha", "*_mask.mha", [7.13, 4.17, 4.17]),
        ("nrrd_pairs", "brain*_image.nrrd", "brain*_label.nrrd", [7.13, 2.17, 2.17]),
    ],
)
def test_real_scans_and_masks_line_up(corpus, tmp_path, folder, image, mask, spacing):
    root = corpus / "volumes" / folder
    (sample,) = build_volumes(root, {"image": image, "mask": mask}, tmp_path, spacing=spacing)
    assert directions(sample) == "SPL" and sample["mask"].dtype == np.uint8
    theirs = expected(root / sample["image_path"], sample)
    assert levels_apart(sample["image"][..., 0], theirs) < 0.6
    differing = sample["mask"] != expected(root / sample["mask_path"], sample, True)
    assert differing.sum() <= 0.002 * np.count_nonzero(sample["mask"])


def test_the_tilted_head(corpus, tmp_path):
    pack = build_volumes(corpus / "ct", {"image": "ge_head_tilt"}, tmp_path, padding="keep")
    assert found(pack) == {"slices_uneven": 1}
    assert "by 18.5 degrees" in finding(pack, "gantry_tilted").examples[0]
    files = [pydicom.dcmread(path) for path in sorted((corpus / "ct/ge_head_tilt").iterdir())]
    heights, places = [float(file.ImagePositionPatient[2]) for file in files], world(pack[0])
    for file, end in ((files[0], 0), (files[-1], -1)):
        down = np.array(file.ImageOrientationPatient[3:]) * file.PixelSpacing[0] * (file.Rows - 1)
        assert (
            levels_apart(places[end, -1, 0] * (-1, -1, 1), down + file.ImagePositionPatient) < 0.01
        )
    for row, column in [(100, 250), (256, 256), (400, 300)]:
        line = np.interp(places[:, 0, 0, 2], heights, [f.pixel_array[row, column] for f in files])
        assert levels_apart(pack[0]["image"][:, row, column, 0], line) <= 1


def test_a_scanner_export_and_an_enhanced_file(corpus, tmp_path):
    shutil.copy(corpus / "ct/pydicom_data/eCT_Supplemental.dcm", tmp_path)
    series = corpus / "ct/philips_phantom/S21570/S2010"
    for root, files in [
        (corpus / "ct/philips_phantom", sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series))),
        (tmp_path, tmp_path / "eCT_Supplemental.dcm"),
    ]:
        (sample,) = build_volumes(root, {"image": "."}, tmp_path / "p", padding="keep")
        assert (sample["image"][..., 0] == expected(sitk.ReadImage(files), sample, True)).all()
