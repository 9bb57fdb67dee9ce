"""NIfTI volumes made here."""

import nibabel
import numpy as np
import pytest
from made_files import packed
from support import build_pairs, found, noise


def test_volume_pairs(data):
    volume = noise(5, 6, 3).astype(np.int16)
    for folder, shift in (("ct", 0), ("seg", 9)):
        (data / folder).mkdir()
        nibabel.Nifti1Image(volume, np.eye(4) + shift * np.eye(4, k=3)).to_filename(
            data / folder / "p.nii.gz"
        )
    pack = build_pairs(
        data, data.parent, {"ct": "ct", "seg": "seg"}, fields={"seg": {"kind": "mask"}}
    )
    assert (pack.column("key"), found(pack)) == (["p/0", "p/1", "p/2"], {"pair_misaligned": 3})
    assert np.array_equal(pack[1]["seg"], volume[..., 1].T)


@pytest.mark.parametrize(
    ("change", "code", "said"),
    [
        (np.eye(4, k=3) * 0.01, 1, False),
        (np.eye(4, k=3) * 9, 2, True),
        (np.eye(4, k=3) * 9, 4, False),
        (np.diag([-2, 0, 0, 0]), 4, True),
    ],
)
def test_qform_against_sform(data, change, code, said):
    image = nibabel.Nifti1Image(noise(5, 6, 3), None)
    image.set_qform(np.eye(4), 1)
    image.set_sform(np.eye(4) + change, code)
    image.to_filename(data / "a.nii")
    assert found(packed(data)) == ({"forms_differ": 1} if said else {})
