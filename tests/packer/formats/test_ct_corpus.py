"""Real CT against pydicom, nibabel and the corpus's published values."""

import importlib.util
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from support import build_folder, build_pairs, by_path, finding, found, levels_apart

import reader


def summary(values):
    return pytest.approx([values.min(), values.max(), values.mean(dtype=np.float64)], abs=1e-3)


@pytest.mark.parametrize("match", ["name", "slice_position", "sorted"])
def test_mayo(corpus, tmp_path, match):
    members = {
        dose: f"{{patient}}/{dose}_3mm_sharp_sorted/{{number}}.IMA" for dose in ("quarter", "full")
    }
    pack = build_pairs(corpus / "ct/mayo_ldct_pairs", tmp_path, members, match, storage="zstd")
    assert [int(n) for n in pack.column("number")] == [95, 75, 24, 15, 75, 46, 12, 7]
    assert (pack.column("slice").tolist(), pack.fields["full"].dtype) == ([0, 1, 2, 3] * 2, "int16")
    assert summary(pack[0]["full"]) == [-1024, 1313, -573.831]
    assert summary(pack[4]["quarter"]) == [-1024, 2567, -428.080]
    psnr = [
        10 * np.log10(4095**2 / np.mean((s["full"] - s["quarter"].astype(float)) ** 2))
        for s in pack
    ]
    assert psnr == pytest.approx(
        [40.384, 38.884, 40.715, 40.157, 40.464, 40.557, 41.390, 44.061], abs=1e-3
    )
    header = pydicom.dcmread(corpus / "ct/mayo_ldct_pairs" / pack[0]["full_path"])
    published = b"".join(
        p.read_bytes() for p in Path(pack.path).rglob("*") if p.suffix in (".json", ".arrow")
    )
    for key in ("PatientName", "PatientID", "SeriesInstanceUID"):
        assert str(header.get(key)).encode() not in published


def test_padding(corpus, tmp_path):
    kept = build_folder(corpus / "ct/ge_head_tilt", tmp_path, padding="keep")
    pixels = kept[0]["image"]
    assert kept.column("path") == [f"{n}.dcm" for n in range(11, 19)]
    assert ((pixels == -1500).sum(), summary(pixels)) == (62180, [-1500, 1912, -570.876])
    assert "slice_gap" in found(kept)
    assert np.array_equal(
        build_folder(corpus / "ct/ge_head_tilt", tmp_path)[0]["image"], np.maximum(pixels, -1024)
    )


def test_scanner_export(corpus, tmp_path):
    pack = build_folder(corpus / "ct/philips_phantom", tmp_path)
    assert pack.column("path") == [f"S21570/S2010/I{n}0" for n in range(1, 12)]
    assert summary(pack[0]["image"]) == [-1024, 770, -861.850]
    assert {"DICOMDIR", "S21570/S1000/I10"} < set(finding(pack, "dicom_left_out").examples)
    localizer = build_folder(corpus / "ct/philips_phantom/S21570/S1000", tmp_path)
    assert summary(localizer[0]["image"]) == [-1024, 533, -951.415]


def test_enhanced_and_jpeg2000(corpus, tmp_path):
    first, second, near, far = build_folder(corpus / "ct/pydicom_data", tmp_path, padding=-3024)
    assert summary(first["image"]) == [-3024, 1468, -1035.563]
    assert np.array_equal(first["image"], second["image"])
    assert summary(near["image"]) == [-1024, 148, -648.545]
    assert summary(far["image"]) == [-1024, 172, -639.379]


def test_transfer_syntaxes(corpus, tmp_path):
    root = corpus / "ct/transfer_syntaxes"
    pack = build_folder(root, tmp_path, on_error="skip")
    refused = finding(pack, "file_skipped").examples
    assert len(refused) == 2
    assert all("retired transfer syntax" in line for line in refused)
    pictures = {
        name.removesuffix(".dcm").rpartition("10008.1.")[2]: (name, p)
        for name, p in by_path(pack).items()
    }
    exact = pictures["2"][1]
    assert summary(exact) == [-3024, 1378, -949.076]
    for syntax in ("2.1", "2.1.99", "2.2", "2.5", "2.4.57", "2.4.70", "2.4.80", "2.4.90"):
        assert np.array_equal(pictures[syntax][1], exact), syntax
    assert summary(pictures["2.4.91"][1]) == [-3027, 1377, -949.131]
    assert summary(pictures["2.4.50"][1]) == [-3083.352, 1349.429, -967.867]
    name, pixels = pictures["2.4.81"]
    theirs = pydicom.pixels.pixel_array(root / name, decoding_plugin="pyjpegls")
    assert (
        levels_apart(
            pixels[..., 0], pydicom.pixels.apply_modality_lut(theirs, pydicom.dcmread(root / name))
        )
        == 0
    )
    assert np.abs(pictures["2.4.51"][1] - exact).mean() < 5  # lossy, with no other free decoder


def test_missing_codec_names_its_extra(corpus, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: name != "imagecodecs" and find(name, *rest)
    )
    with pytest.raises(reader.PackError, match=r'pip install "\.\[dicom-codecs\]"'):
        build_folder(
            corpus / "ct/transfer_syntaxes", tmp_path, {"pattern": "*.51.dcm"}, on_error="skip"
        )


@pytest.mark.parametrize(("name", "dtype"), [("CT_AVM", "float32"), ("CT_pitch", "int16")])
def test_nifti(corpus, tmp_path, name, dtype):
    path = corpus / f"ct/nifti/{name}.nii.gz"
    pack = build_folder(path, tmp_path, shard_size="4MB")
    assert pack.fields["image"].dtype == dtype
    assert (
        levels_apart(np.stack([s["image"][..., 0] for s in pack]).T, nibabel.load(path).get_fdata())
        < 1e-3
    )
    assert (pack[9]["series"], pack[9]["slice"]) == (path.name, 9)


def test_npy_pairs(corpus, tmp_path):
    root = corpus / "ct/ldct_npy_pairs"
    dataset = reader.Dataset(build_pairs(root, tmp_path, {"x": "*_input.npy", "y": "*_target.npy"}))
    assert dataset.column("key") == ["L506_18", "L506_167"]
    assert np.array_equal(dataset[0]["y"][0], np.load(root / "L506_18_target.npy"))
