"""Predictions go back onto their source's grid, as nibabel and SimpleITK see it."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from made_volumes import as_itk, blocks, build_volumes, placed, values, write_case, write_series
from support import levels_apart

import packer
import reader

SHAPE = (12, 10, 7)
AFFINE = placed((-0.9, 1.1, 2.5), (-30.3, 12.7, 101.9), degrees=17)[:, [1, 2, 0, 3]]


def sample_of(root, augment=(), **keys):
    write_case(root, "a", values(*SHAPE), blocks(*SHAPE), AFFINE)
    build_volumes(root, **keys)
    return reader.Dataset(root / "out.pack", augment=list(augment))[0]


def assert_same_grid(ours, theirs):
    for getter in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert levels_apart(getattr(ours, getter)(), getattr(theirs, getter)()) < 1e-3


@pytest.mark.parametrize("keys", [{}, {"spacing": [1.1, 0.6, 0.7]}, {"orientation": "keep"}])
@pytest.mark.parametrize("augment", [[], [reader.RandomFlip(1, depth=1)]])
def test_a_mask_comes_back(tmp_path, keys, augment):
    sample, path = sample_of(tmp_path, augment, **keys), tmp_path / "new/a.nii.gz"
    packer.save_volume(sample["mask"].long()[None], sample, path)
    saved = nibabel.load(path)
    assert saved.get_data_dtype() == np.uint8 and np.array_equal(saved.dataobj, blocks(*SHAPE))
    assert levels_apart(saved.affine, AFFINE) < 1e-4 > levels_apart(saved.get_qform(), AFFINE)
    assert_same_grid(sitk.ReadImage(path), sitk.ReadImage(tmp_path / "masks/a.nii.gz"))


def test_floats_are_interpolated_and_a_crop_is_padded(tmp_path):
    sample = sample_of(tmp_path, [reader.CenterCrop((5, 6, 7))], spacing=[1.37, 1.13, 0.71])
    scores = torch.tensor(values(2, 5, 6, 7), dtype=torch.bfloat16, requires_grad=True)
    packer.save_volume(scores, sample, tmp_path / "a.nii")
    saved, grid = nibabel.load(tmp_path / "a.nii"), sitk.ReadImage(tmp_path / "images/a.nii.gz")
    for ours, channel in zip(saved.get_fdata().T, scores.detach().float().numpy(), strict=True):
        theirs = sitk.GetArrayFromImage(sitk.Resample(as_itk(channel, sample["affine"]), grid))
        assert levels_apart(ours, theirs) < 0.05 and 0 < np.count_nonzero(ours) < ours.size


def test_a_coarse_prediction_covers_the_whole_scan(tmp_path):
    sample = sample_of(tmp_path, spacing=[9, 5.5, 4.4])
    packer.save_volume(np.ones(sample["mask"].shape, bool), sample, tmp_path / "a.nii")
    assert nibabel.load(tmp_path / "a.nii").get_fdata().all()


def test_onto_a_dicom_series(tmp_path):
    write_series(tmp_path / "a", values(4, 6, 5), [1, 3, 5, 7])
    (sample,) = build_volumes(tmp_path, {"image": "a"}, orientation="RAS")
    packer.save_volume(sample["image"][..., 0], sample, tmp_path / "a.nii")
    saved = sitk.ReadImage(tmp_path / "a.nii")
    series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "a")))
    assert_same_grid(saved, series)
    assert (sitk.GetArrayFromImage(saved) == sitk.GetArrayFromImage(series)).all()


def test_real_masks_come_back(corpus, tmp_path):
    root = corpus / "volumes/spinal_mr"
    for image, mask in [("mt/mt1", "mt/mt1_seg"), ("t2/t2", "t2/t2_seg-manual")]:
        members = {"image": f"{image}.nii.gz", "mask": f"{mask}.nii.gz"}
        (sample,) = build_volumes(root, members, tmp_path / "p", spacing=[0.7, 0.7, 0.7])
        packer.save_volume(sample["mask"], sample, tmp_path / "a.nii")
        ours, theirs = nibabel.load(tmp_path / "a.nii"), nibabel.load(root / members["mask"])
        assert np.array_equal(ours.dataobj, theirs.dataobj)
        assert levels_apart(ours.affine, theirs.affine) < 1e-3


def test_refusals(tmp_path):
    sample = sample_of(tmp_path)
    mask, batch = sample["mask"], reader.collate([sample])
    for array, given, name, problem in [
        (mask, batch, "a.nii", "one sample, not a batch"),
        (batch["image"], sample, "a.nii", r"as in prediction\[0\]"),
        (mask[1:], sample, "a.nii", "but the sample's volumes are"),
        (mask[..., None], sample, "a.nii", "with any channels first"),
        (mask, {"mask": mask}, "a.nii", "a sample of a pack of volumes"),
        (mask, sample, "a.nrrd", "must end in .nii.gz"),
    ]:
        with pytest.raises(reader.PackError, match=problem):
            packer.save_volume(array, given, tmp_path / name)


def test_channels_last_are_refused(tmp_path):
    write_case(tmp_path, "a", values(10, 9, 8, 2), blocks(10, 9, 8), placed())
    sample = build_volumes(tmp_path)[0]
    with pytest.raises(reader.PackError, match="any channels first"):
        packer.save_volume(sample["image"], sample, tmp_path / "out.nii")
