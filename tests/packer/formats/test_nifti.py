"""NIfTI volumes made here."""

import nibabel
import numpy as np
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
