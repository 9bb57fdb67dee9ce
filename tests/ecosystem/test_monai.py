"""Against the real MONAI: make test-ecosystem."""

import runpy

import nibabel
import numpy as np
from monai import transforms
from support import build, levels_apart

import reader


def test_a_unet_learns_and_its_result_lies_on_the_source(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(examples / "ecosystem/monai_unet.py"))
    (path,) = tmp_path.glob("predicted/*.nii.gz")
    predicted, truth = map(nibabel.load, [path, examples / "data/volumes/labelsTr" / path.name])
    assert levels_apart(predicted.affine, truth.affine) < 1e-5
    ours, theirs = predicted.get_fdata() > 0, truth.get_fdata() > 0
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.8


def test_a_real_scan_is_oriented_as_by_monai(corpus, tmp_path):
    path = corpus / "volumes/spinal_mr/t2/t2.nii.gz"
    source = {"type": "volumes", "root": path.parent, "members": {"image": path.name}}
    sample = reader.Dataset(build({"source": source, "orientation": "RAS"}, tmp_path / "p.pack"))[0]
    theirs = transforms.Orientation("RAS")(transforms.LoadImage(ensure_channel_first=True)(path))
    assert np.allclose(sample["image"], theirs, rtol=1e-6)
    assert levels_apart(sample["affine"], theirs.affine.numpy()) < 1e-5
