"""NIfTI volumes made here."""

import struct

import nibabel
import numpy as np
import pytest
from made_files import packed
from made_volumes import build_volumes
from support import build_pairs, found, noise, stopped


def test_volume_pairs(data):
    volume = noise(5, 6, 3).astype(np.int16)
    for folder, shift in (("ct", 0), ("seg", 9)):
        (data / folder).mkdir()
        nibabel.Nifti1Image(volume, np.eye(4) + shift * np.eye(4, k=3)).to_filename(
            data / folder / "p.nii.gz"
        )
    given, fields = (data, data.parent, {"ct": "ct", "seg": "seg"}), {"seg": {"kind": "mask"}}
    assert stopped(build_pairs, *given, fields=fields)["pair_misaligned"].count == 3
    pack = build_pairs(*given, fields=fields, accept=["pair_misaligned"])
    assert pack.column("key") == ["p/0", "p/1", "p/2"]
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


def test_mirrored_forms_stop_where_they_turn_voxels(data):
    volume, mirror = noise(5, 6, 3), nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [4, 0, 0])
    nibabel.Nifti1Image(volume, np.eye(4)).to_filename(data / "a.nii")
    image = nibabel.Nifti1Image(volume, mirror)
    image.set_qform(np.eye(4), 1)
    image.to_filename(data / "b.nii")
    stop = stopped(build_volumes, data, {"image": "b.nii"}, data.parent / "p")["forms_mirrored"]
    assert stop.examples == ["b.nii: its sform is LAS, and its qform RAS"]
    members = {"a": "a.nii", "b": "b.nii"}
    assert stopped(build_pairs, data, data.parent, members).keys() == {"forms_mirrored"}
    pack = build_pairs(data, data.parent, members, accept=["forms_mirrored"])
    assert np.array_equal(pack[0]["b"][..., 0], volume[::-1, :, 0].T)


@pytest.mark.parametrize(
    ("kind", "layout", "at"), [(nibabel.Nifti1Image, "<ff", 112), (nibabel.Nifti2Image, "<dd", 176)]
)
@pytest.mark.parametrize(
    ("said", "meant"),
    [((2, np.nan), (2, 0)), ((2, np.inf), (2, 0)), ((0, 5), (1, 0)), ((np.nan, 5), (1, 0))],
)
def test_scaling_that_is_no_number(data, kind, layout, at, said, meant):
    volume = noise(5, 6, 3)
    file = bytearray(kind(volume, np.eye(4)).to_bytes())
    struct.pack_into(layout, file, at, *said)
    (data / "a.nii").write_bytes(file)
    assert np.array_equal(
        packed(data)[1]["image"][..., 0], np.polyval(meant, volume[..., 1].T * 1.0)
    )
