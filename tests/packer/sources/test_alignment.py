"""The members of a pair lie on one another, or the build says that they do not."""

import itertools

import nibabel
import numpy as np
import pydicom
import pytest
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from numbered import pictures
from PIL import Image, ImageOps
from support import build_pairs, found, noise, save, stopped

import reader

VOLUME = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)  # slices, rows, columns
MASK = {"mask": {"kind": "mask"}}
TO_RAS = np.diag([-1.0, -1, 1, 1])


def series(folder, across, down, spacing=(0.7, 0.9, 2.5), origin=(-30, 20, 11)):
    """Writes VOLUME as DICOM, and returns it as NIfTI, by the standard's formula for a pixel."""
    folder.mkdir(parents=True)
    steps = np.array([across, down, np.cross(across, down)]) * np.array(spacing)[:, None]
    for number, pixels in enumerate(VOLUME):
        file = pydicom.Dataset()
        file.set_pixel_data(pixels, "MONOCHROME2", 16)
        file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
        file.SeriesInstanceUID, file.PixelSpacing = "1.2.3", [spacing[1], spacing[0]]
        file.ImageOrientationPatient = [round(float(v), 8) for v in (*across, *down)]
        file.ImagePositionPatient = (origin + number * steps[2]).round(6).tolist()
        file.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    affine = np.vstack([np.column_stack([*steps, origin]), [0, 0, 0, 1]])
    return nibabel.Nifti1Image(VOLUME.T, TO_RAS @ affine)


def oriented(image, codes):
    return image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(codes)))


def with_mask(tmp_path, mask, match="slice_position", order=1, image="ct", **keys):
    nibabel.save(mask, tmp_path / "mask.nii.gz")
    members = dict([("image", image), ("mask", "mask.nii.gz")][::order])
    return build_pairs(tmp_path, tmp_path, members, match, fields=MASK, **keys)


def assert_aligned(pack):
    assert (len(pack), found(pack)) == (4, {})
    for sample in pack:
        assert np.array_equal(sample["mask"], sample["image"][..., 0])
    assert sorted(sample["image"].tolist() for sample in pack) == VOLUME[..., None].tolist()


PLANES = {
    "axial": ([1, 0, 0], [0, 1, 0]),
    "coronal": ([1, 0, 0], [0, 0, -1]),
    "oblique": ([0.96, 0.28, 0], [0, 0, -1]),
}


@pytest.mark.parametrize(
    ("plane", "codes"), itertools.product(PLANES, ["LAS", "RAI", "PLS", "LIP", "SRA", "PIL"])
)
def test_a_series_and_its_nifti_mask(tmp_path, plane, codes):
    mask = oriented(series(tmp_path / "ct", *PLANES[plane]), codes)
    assert_aligned(with_mask(tmp_path, mask))
    assert_aligned(with_mask(tmp_path, mask, "sorted"))
    assert_aligned(with_mask(tmp_path, mask, order=-1))


@pytest.mark.parametrize("codes", ["RAI", "SRA"])
def test_two_nifti_files_by_name(tmp_path, codes):
    image = series(tmp_path / "ct", *PLANES["axial"])
    nibabel.save(image, tmp_path / "ct.nii")
    assert_aligned(with_mask(tmp_path, oriented(image, codes), "name", image="ct.nii"))


@pytest.mark.parametrize("axis", [0, 2])
def test_a_shift_counts_by_its_share_of_a_pixel(tmp_path, axis):
    image = series(tmp_path / "ct", *PLANES["axial"])
    near, far = (
        nibabel.Nifti1Image(VOLUME.T, image.affine + np.outer(np.eye(4)[axis], [0, 0, 0, shift]))
        for shift in (0.08, 0.7)
    )
    assert_aligned(with_mask(tmp_path, near, "sorted"))
    assert stopped(with_mask, tmp_path, far, "sorted")["pair_misaligned"].count == 4
    assert_aligned(with_mask(tmp_path, far, "sorted", accept=["pair_misaligned"]))


def test_a_mask_with_no_form_lies_on_its_nifti(tmp_path):
    nibabel.save(series(tmp_path / "ct", *PLANES["axial"]), tmp_path / "ct.nii")
    assert_aligned(with_mask(tmp_path, nibabel.Nifti1Image(VOLUME.T, None), "name", image="ct.nii"))


def test_positions_go_before_the_names_of_slices(tmp_path):
    for folder in "ab":
        series(tmp_path / folder, *PLANES["axial"])
    for old, new in ("0x", "30", "x3"):
        (tmp_path / f"b/{old}.dcm").rename(tmp_path / f"b/{new}.dcm")
    pack = build_pairs(tmp_path, tmp_path, {"a": "a", "b": "b"}, "sorted")
    assert np.array_equal([sample["b"][..., 0] for sample in pack], VOLUME)


def test_slices_thinner_than_the_usual_tolerance(tmp_path):
    mask = series(tmp_path / "ct", *PLANES["axial"], (0.004, 0.004, 0.004))
    assert_aligned(with_mask(tmp_path, oriented(mask, "LAS")))


@pytest.mark.parametrize("maker", ["philips", "hitachi"])
@pytest.mark.parametrize("name", ["001_ground_truth.nii.gz", "001_ground_truth_reoriented.nii.gz"])
def test_real_series_and_their_conversions(corpus, tmp_path, maker, name):
    root = corpus / "volumes/dicom_oblique" / maker / "anatomical"
    pack = build_pairs(root, tmp_path, {"a": "001", "b": name}, "slice_position")
    assert (len(pack), found(pack).keys() - {"pair_identical"}) == (4, set())
    for sample in pack:
        assert np.allclose(sample["a"], sample["b"], rtol=1e-5)


def photo_and_mask(root, name, orientation, size, as_stored):
    """A picture with a mask of its own values, which is returned as a viewer shows it."""
    (exif := Image.Exif())[0x0112] = orientation
    path = save(root / f"image/{name}.png", stored := noise(*size) % 3, exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    save(root / f"mask/{name}.png", stored if as_stored else shown)
    return shown


def photos(root, **keys):
    return build_pairs(root, root, {"image": "image", "mask": "mask"}, fields=MASK, **keys)


@pytest.mark.parametrize("as_stored", [False, True])
def test_shapes_tell_how_masks_were_drawn(tmp_path, as_stored):
    ways = [(3, (6, 9)), (6, (6, 9)), (7, (9, 6)), (8, (8, 8)), (1, (6, 9))]
    shown = [photo_and_mask(tmp_path, n, *way, as_stored) for n, way in enumerate(ways)]
    for sample, pixels in zip(photos(tmp_path), shown, strict=True):
        assert np.array_equal(sample["mask"], pixels)
        assert np.array_equal(sample["image"][..., 0], pixels)
    photo_and_mask(tmp_path, 9, 6, (6, 9), not as_stored)
    assert stopped(photos, tmp_path)["pair_turned"].samples == [0, 3]


def test_a_photo_turned_without_its_mask(tmp_path):
    shown = photo_and_mask(tmp_path, "a", 3, (8, 8), as_stored=False)
    assert stopped(photos, tmp_path).keys() == {"pair_turned"}
    assert np.array_equal(photos(tmp_path, accept=["pair_turned"])[0]["mask"], shown)


def test_order_that_contradicts_names(tmp_path):
    data = pictures(tmp_path, "x/1.png", "x/2.png", "x/3.png", "y/1.png", "y/3.png", "y/4.png")
    given = data, tmp_path, {"x": "x", "y": "y"}
    assert stopped(build_pairs, *given, "sorted")["pair_shifted"].count == 2
    assert build_pairs(*given, "name", on_error="skip").column("y_path") == ["y/1.png", "y/3.png"]
    assert len(build_pairs(*given, "sorted", accept=["pair_shifted"])) == 3


def test_a_remainder_under_one_small_pixel(tmp_path):
    save(tmp_path / "hr/a.png", noise(511, 510))
    save(tmp_path / "lr/a.png", noise(127, 127))
    assert found(build_pairs(tmp_path, tmp_path, {"hr": "hr", "lr": "lr"})) == {}


@pytest.mark.parametrize("readable", [[], ["y/2.png"]])
def test_a_partner_in_an_unknown_format(tmp_path, readable):
    data = pictures(tmp_path, "x/1.png", "x/2.png", *readable)
    (data / "y").mkdir(exist_ok=True)
    (data / "y/1.mat").write_text("MATLAB 5.0 MAT-file")
    with pytest.raises(reader.PackError, match=r"y/1\.mat: it is not a picture in a") as error:
        build_pairs(data, tmp_path, {"x": "x", "y": "y"})
    assert "names differ" not in str(error.value)


def test_a_volume_that_does_not_say_where_it_lies(tmp_path):
    series(tmp_path / "ct", *PLANES["axial"])
    np.save(tmp_path / "mask.npy", VOLUME)
    fields = {"mask": {"kind": "mask", "channels": "gray"}}
    given = tmp_path, tmp_path, {"image": "ct", "mask": "mask.npy"}, "sorted"
    assert stopped(build_pairs, *given, fields=fields)["pair_unplaced"].count == 4
    assert_aligned(build_pairs(*given, fields=fields, accept=["pair_unplaced"]))


@pytest.mark.parametrize(
    ("values", "keys", "code"),
    [
        ([[0, 1], [0, 255]], {"fields": MASK}, "mask_codes_differ"),
        ([[0, 1], [1, 255]], {"fields": MASK}, None),
        ([[0, 1], [1, 0]], {"fields": {"mask": {"kind": "mask", "threshold": 128}}}, "mask_erased"),
        ([[0, 7], [7, 0]], {"resize": [4, 4]}, "mask_as_image"),
    ],
)
def test_masks_that_lose_their_classes(tmp_path, values, keys, code):
    data = pictures(tmp_path, "image/0.png", "image/1.png")
    for number, row in enumerate(values):
        save(data / f"mask/{number}.png", np.tile(np.uint8(row).repeat(3), (6, 1)))
    given = data, tmp_path, {"image": "image", "mask": "mask"}
    if code:
        assert stopped(build_pairs, *given, **keys).keys() == {code}
    else:
        assert not found(build_pairs(*given, **keys))


def test_palettes_that_give_one_index_two_colours(tmp_path):
    data = pictures(tmp_path, "image/0.png", "image/1.png")
    (data / "mask").mkdir()
    for number, colour in enumerate([(255, 0, 0), (0, 255, 0)]):
        mask = Image.fromarray(np.eye(6, dtype=np.uint8))
        mask.putpalette([0, 0, 0, *colour])
        mask.save(data / f"mask/{number}.png")
    stops = stopped(build_pairs, data, tmp_path, {"image": "image", "mask": "mask"}, fields=MASK)
    assert {code: stop.count for code, stop in stops.items()} == {"mask_palettes_differ": 1}
