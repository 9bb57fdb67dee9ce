"""DICOM SEG and 3D Slicer's .seg.nrrd, as programs write them, on the grid of their scan."""

import tracemalloc

import highdicom
import imagecodecs
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from made_segments import (
    CORE,
    DICOM,
    LIVER,
    SHAPE,
    SLICER,
    SPLEEN,
    TUMOUR,
    labels,
    made_seg,
    mask_keys,
    packed,
    write_case,
    write_ct,
    write_seg,
    write_slicer,
)
from made_volumes import build_volumes, expected
from pydicom import uid
from support import build_folder, build_pairs, finding, found, noise, save, stopped

from packer import formats
from reader import PackError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both = pytest.mark.parametrize("source", ["volumes", "pairs"])
ORGANS = {"liver": LIVER, "tumour": TUMOUR, "spleen": SPLEEN}
LABELS = labels(*ORGANS.values())
SHARED = [("liver", 1, 0), ("tumour", 2, 0), ("spleen", 3, 0)]


def assert_organs(source, root, members=DICOM, want=LABELS, **keys):
    pack, (mask,) = packed(source, root, members, **keys)
    assert np.array_equal(mask, want)
    assert pack.classes == {0: "background", 1: "liver", 2: "tumour", 3: "spleen"}
    assert not found(pack)


def bits_of(file):
    count = int(file.NumberOfFrames)
    return pydicom.pixels.unpack_bits(file.PixelData)[: count * 35].reshape(count, 35)


def shuffled(file):
    order = np.random.default_rng(0).permutation(int(file.NumberOfFrames))
    file.PixelData = pydicom.pixels.pack_bits(bits_of(file)[order])
    file.PerFrameFunctionalGroupsSequence = [
        file.PerFrameFunctionalGroupsSequence[n] for n in order
    ]


def padded(file):
    file.PixelData = np.packbits(bits_of(file), axis=1, bitorder="little").tobytes()


def without_spacing(file):
    file.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop(
        "SpacingBetweenSlices", None
    )


def as_ones(file):
    file.PixelData = file.PixelData.replace(b"\xff", b"\1")


def one_bit_jpeg_2000(file):
    frames = bits_of(file).reshape(-1, 7, 5)
    options = {"codecformat": "j2k", "bitspersample": 1, "resolutions": 1}
    packed = [imagecodecs.jpeg2k_encode(frame, **options) for frame in frames]
    file.PixelData = pydicom.encaps.encapsulate(packed)
    file.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless


def deflated(file):
    file.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian


FORMS = {
    "binary": {},
    "every frame": {"omit_empty_frames": False},
    "implicit": {"transfer_syntax_uid": uid.ImplicitVRLittleEndian},
    "deflated": {"change": deflated},
    "one bit, JPEG 2000": {"change": one_bit_jpeg_2000},
    "shuffled": {"change": shuffled},
    "frames padded to bytes": {"change": padded},
    "no spacing": {"change": without_spacing},
    "label map": {"kind": "LABELMAP"},
    "label map, JPEG-LS": {"kind": "LABELMAP", "transfer_syntax_uid": uid.JPEGLSLossless},
    "0 and 255, RLE": {"kind": "FRACTIONAL", "transfer_syntax_uid": uid.RLELossless},
    "0 and 1 of 255": {"kind": "FRACTIONAL", "change": as_ones},
}


@pytest.mark.parametrize("form", FORMS)
def test_dicom_forms(data, form):
    write_case(data, "a", ORGANS, **FORMS[form])
    assert_organs("volumes", data)


@both
@pytest.mark.parametrize("scan", [{"heights": [0, 2, 4, 6, 8, 12, 16, 18, 20]}, {"slope": 0.3}])
def test_uneven_and_tilted_scans(data, source, scan):
    ct = write_ct(data / "a/ct", **scan)
    write_seg(data / "a/seg.dcm", ct, ORGANS)
    (mask,) = packed(source, data)[1]
    added = [5, 7] if source == "volumes" and "heights" in scan else []  # between two slices
    assert np.array_equal(np.delete(mask, added, axis=0), LABELS)


# Each gives part of a volume, and the LPS affine of that from its (slice, row, column).
GRIDS = {
    "cropped": (lambda v: v[1:8, 1:6, 1:4], [[0, 0, 0.5, -9.5], [0, 0.7, 0, 20.7], [2, 0, 0, -29]]),
    "flipped": (lambda v: v[::-1, ::-1], [[0, 0, 0.5, -10], [0, -0.7, 0, 24.2], [-2, 0, 0, -15]]),
    "coronal": (
        lambda v: v.transpose(1, 0, 2),
        [[0, 0, 0.5, -10], [0.7, 0, 0, 20], [0, 2, 0, -31]],
    ),
    "finer": (
        lambda v: v.repeat(3, 0),
        [[0, 0, 0.5, -10], [0, 0.7, 0, 20], [2 / 3, 0, 0, -31 - 2 / 3]],
    ),
    "wider": (lambda v: np.pad(v, 2), [[0, 0, 0.5, -11], [0, 0.7, 0, 18.6], [2, 0, 0, -35]]),
}


@both
@pytest.mark.parametrize("grid", GRIDS)
def test_other_grids(data, source, grid):
    change, affine = GRIDS[grid]
    moved = {name: change(voxels) for name, voxels in ORGANS.items()}
    write_case(data, "a", moved, affine=[*affine, [0, 0, 0, 1]], omit_empty_frames=grid != "wider")
    assert_organs(source, data)
    steps, origin = np.array(affine)[:, 2::-1].T, np.array(affine)[:, 3]
    place = {"space directions": steps, "space origin": origin}
    write_slicer(data / "a/a.seg.nrrd", change(LABELS), SHARED, **place)
    assert_organs(source, data, SLICER)


@both
def test_thicker_slices_than_the_scans(data, source):
    affine = [[0, 0, 0.5, -10], [0, 0.7, 0, 20], [6, 0, 0, -29], [0, 0, 0, 1]]
    write_case(data, "a", {"liver": LIVER[[1, 2, 0]]}, affine=affine)
    assert np.array_equal(packed(source, data)[1][0], LIVER[[1, 2, 0]].repeat(3, 0))


@both
def test_an_oblique_grid(data, source):
    write_ct(data / "a/ct")
    turn = np.reshape(sitk.Euler3DTransform((0, 0, 0), 0.11, 0.07, 0.23).GetMatrix(), (3, 3))
    place = {"space directions": (turn * [0.41, 0.53, 1.3]).T, "space origin": [-9.7, 20.9, -27.1]}
    path = write_slicer(data / "a/a.seg.nrrd", LABELS, SHARED, **place)
    want = expected(path, packed("volumes", data, SLICER)[0][0], nearest=True)
    assert len(np.unique(want)) > 2
    assert np.array_equal(packed(source, data, SLICER)[1][0], want)


@both
def test_one_slice_and_none(data, source):
    write_case(data, "a", {"spleen": SPLEEN})
    write_case(data, "b", {"spleen": np.zeros(SHAPE)})
    write_slicer(data / "a/a.seg.nrrd", SPLEEN[7:8, 2:5, 3:4], [("spleen", 1, 0)], start=(7, 2, 3))
    write_slicer(data / "b/b.seg.nrrd", np.zeros((1, 1, 1), bool), ["spleen"], start=(99, 99, 99))
    for members in (DICOM, SLICER):
        assert np.array_equal(packed(source, data, members)[1], [SPLEEN, np.zeros(SHAPE)])


@both
def test_labels_beyond_the_scan(data, source):
    write_case(data, "a", ORGANS)
    for name in ("1.dcm", "2.dcm"):
        (data / "a/ct" / name).unlink()
    pack, (mask,) = packed(source, data)
    assert np.array_equal(mask, LABELS[:7]) and found(pack) == {"labels_outside": 1}
    write_slicer(data / "a/a.seg.nrrd", LABELS, SHARED, start=(50, 0, 0))
    with pytest.raises(PackError, match=r"a\.seg\.nrrd.* nowhere"):
        packed(source, data, SLICER)


@both
@pytest.mark.parametrize(
    ("voxels", "segments"),
    [
        (LABELS, SHARED),
        (LABELS.astype(np.float32), [segment[:2] for segment in SHARED]),
        (
            np.stack([labels(LIVER, SPLEEN), TUMOUR]),
            [("liver", 1, 0), ("tumour", 1, 1), ("spleen", 2, 0)],
        ),
        (np.stack([LIVER * np.uint8(255), TUMOUR, SPLEEN]), list(ORGANS)),
    ],
    ids=["shared", "floats", "layers", "a layer each"],
)
def test_slicer_forms(data, source, voxels, segments):
    write_ct(data / "a/ct")
    offset = {"Segmentation_ReferenceImageExtentOffset": "1 1 1"}
    write_slicer(data / "a/a.seg.nrrd", voxels[..., 1:8, 1:6, 1:4], segments, (1, 1, 1), **offset)
    assert_organs(source, data, SLICER)


def test_layers_as_an_images_channels(data):
    write_slicer(data / "a.seg.nrrd", np.stack([LIVER, CORE]), ["liver", "core"])
    image = build_volumes(data, {"image": "*.nrrd"})[0]["image"]
    assert np.array_equal(image, np.stack([LIVER, CORE], -1))


def test_names_in_any_script(data):
    def in_utf8(file):
        file.SpecificCharacterSet = "ISO_IR 192"
        file.SegmentSequence[0].SegmentLabel, file.SegmentSequence[1].SegmentLabel = (
            "肝臓",
            "Läsion",
        )

    write_case(data, "a", {"a": LIVER, "b": TUMOUR}, change=in_utf8)
    write_ct(data / "b/ct")
    write_slicer(data / "b/seg.nrrd", labels(TUMOUR, LIVER), [("La\u0308sion", 1), ("肝臓", 2)])
    write_ct(data / "c/ct")
    old = write_slicer(data / "c/seg.nrrd", labels(TUMOUR), [("Läsion", 1)])
    old.write_bytes(old.read_bytes().replace("Läsion".encode(), "Läsion".encode("cp1252"), 1))
    pack, masks = packed("volumes", data, {"image": "{case}/ct", "mask": "{case}/seg.*"})
    assert pack.classes == {0: "background", 1: "肝臓", 2: "Läsion"}
    assert np.array_equal(masks, [labels(LIVER, TUMOUR)] * 2 + [2 * TUMOUR])


def test_a_value_that_the_header_does_not_list(data):
    write_slicer(data / "a.seg.nrrd", LABELS, SHARED[:2])
    pack, (mask,) = packed("volumes", data, {"mask": "*.nrrd"})
    assert np.array_equal(mask, LABELS) and pack.classes[3] == "Segment_3"


@both
def test_probabilities(data, source):
    chances = {"liver": LIVER * 0.6 + TUMOUR * 0.3, "tumour": TUMOUR * 0.7}
    write_case(data, "a", chances, "FRACTIONAL", max_fractional_value=200)
    assert "threshold: 0.5" in stopped(packed, source, data)["segment_fractional"].action
    for threshold, want in [
        (0.5, labels(LIVER, TUMOUR)),
        (120, labels(LIVER, TUMOUR)),
        (121, 2 * TUMOUR),
    ]:
        assert np.array_equal(
            packed(source, data, fields=mask_keys(threshold=threshold))[1], [want]
        )
    stop = stopped(packed, source, data, fields=mask_keys(threshold=0.2))["segments_overlap"]
    assert "liver and tumour" in stop.examples[0]
    with pytest.raises(PackError, match="values up to 200"):
        packed(source, data, fields=mask_keys(threshold=201))


def test_fractions_of_only_0_and_1_as_one_class(data):
    write_case(data, "a", ORGANS, "FRACTIONAL")
    for threshold, want in [(1, LABELS > 0), (128, LABELS)]:
        masks = packed("volumes", data, fields=mask_keys(threshold=threshold))[1]
        assert np.array_equal(masks, [want])


def test_an_image_with_a_segmentations_header(data):
    write_slicer(data / "a.nrrd", LIVER * -0.5, ["liver"])
    assert np.array_equal(build_volumes(data, {"image": "*.nrrd"})[0]["image"][..., 0], LIVER / -2)


def test_sources_that_do_not_match_by_name(data):
    keys = {"fields": {"image": {"kind": "mask"}}}
    write_slicer(data / "a.seg.nrrd", LABELS, SHARED)
    write_slicer(data / "b.seg.nrrd", LABELS, [("tumour", 1)])
    assert "segments_differ" in stopped(build_folder, data, data.parent, {"labels": "none"}, **keys)
    write_case(data, "c", ORGANS)
    with pytest.raises(PackError, match="use the source type: pairs or volumes"):
        build_folder(data, data.parent, {"pattern": "c/*.dcm", "labels": "none"}, **keys)
    assert len(build_folder(data / "c", data.parent, {"labels": "none"})) == SHAPE[0]


def test_on_a_picture_with_no_position(data):
    (xray,) = write_ct(data / "a/ct", [0])
    for key in ("ImagePositionPatient", "ImageOrientationPatient", "FrameOfReferenceUID"):
        delattr(xray, key)
    xray.SOPClassUID, xray.PatientOrientation = uid.ComputedRadiographyImageStorage, ["L", "F"]
    xray.save_as(data / "a/ct/1.dcm")
    write_seg(data / "a/seg.dcm", [xray], {"liver": LIVER[2:3], "tumour": TUMOUR[2:3]})
    assert np.array_equal(packed("pairs", data)[1][0], LABELS[2:3])
    save(data / "b.png", noise(7, 5))
    write_slicer(data / "b.seg.nrrd", LABELS[2:3], SHARED)
    members = {"image": "{case}.png", "mask": "{case}.seg.nrrd"}
    pack = build_pairs(data, data.parent, members, fields=mask_keys())
    assert np.array_equal(pack[0]["mask"], LABELS[2]) and pack.classes[2] == "tumour"


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def edited(change):
    def edit(path):
        change(file := pydicom.dcmread(path))
        file.save_as(path)

    return edit


def unplaced(file):
    for group in file.PerFrameFunctionalGroupsSequence:
        del group.PlanePositionSequence


def far_apart(file):
    place = file.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0]
    place.ImagePositionPatient = [-10, 20, 1e9]


def replaced(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("source", "name", "damage", "message"),
    [
        ("volumes", "seg.dcm", lambda path: cut(path, 0.999), "pixels end early"),
        ("pairs", "seg.dcm", lambda path: cut(path, 0.5), "truncated or damaged"),
        ("volumes", "seg.dcm", lambda path: cut(path, 0.1), "truncated or damaged"),
        (
            "volumes",
            "seg.dcm",
            edited(lambda file: file.SegmentSequence.pop()),
            "no segment that it lists",
        ),
        ("pairs", "seg.dcm", edited(unplaced), "do not say where they lie"),
        ("pairs", "seg.dcm", edited(far_apart), "over 100,000 slices"),
        ("pairs", "seg.nrrd", lambda path: cut(path, 0.98), "voxels end early"),
        ("volumes", "seg.nrrd", replaced(b"2_Layer:=0", b"2_Layer:=1"), "'spleen' has no layer"),
    ],
)
def test_damaged_files(data, source, name, damage, message):
    for case in "ab":
        write_case(data, case, ORGANS)
        write_slicer(data / case / "seg.nrrd", LABELS, SHARED)
    damage(data / "b" / name)
    members = DICOM | {"mask": "{case}/" + name}
    with pytest.raises(PackError, match=rf"(?s)b/{name}: [^\n]*{message}.*on_error: skip"):
        packed(source, data, members)
    pack, masks = packed(source, data, members, on_error="skip")
    assert np.array_equal(masks, [LABELS]) and f"b/{name}" in str(finding(pack, "file_skipped"))


def test_frames_are_unpacked_one_by_one(data):
    file = made_seg(write_ct(data), {str(n): LIVER for n in range(12)}, omit_empty_frames=False)
    file.Rows = file.Columns = 512
    file.PixelData = (b"\1" + bytes(2**15 - 1)) * 108
    file.save_as(data / "seg.dcm")
    stored = (data / "seg.dcm").read_bytes()
    tracemalloc.start()
    header = formats.probe(stored, 10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(header.segmentation.overlaps) == 12 * 11 // 2
    assert peak < 108 * 512**2 / 4


@both
@pytest.mark.parametrize(
    ("folder", "image", "mask", "same"),
    [
        ("dicom_seg", "ct-3slice", "liver.dcm", "liver_seg.nrrd"),
        ("slicer_seg", "CTChest4.nrrd", "Segmentation.seg.nrrd", "Segmentation.seg.nrrd"),
    ],
)
def test_real_segmentations(corpus, tmp_path, source, folder, image, mask, same):
    root, members = corpus / "volumes" / folder, {"image": image, "mask": mask}
    want = sitk.GetArrayFromImage(sitk.ReadImage(root / same))
    assert np.array_equal(real_mask(source, root, members, tmp_path), want)


def real_mask(source, root, members, output, **keys):
    keys = {"fields": mask_keys(**keys)}
    if source == "pairs":
        return np.stack([sample["mask"] for sample in build_pairs(root, output, members, **keys)])
    return build_volumes(root, members, output / "p", orientation="keep", **keys)[0]["mask"]


@both
def test_real_overlaps(corpus, tmp_path, source):
    root = corpus / "volumes/dicom_seg"
    given = source, root, {"image": "ct-3slice", "mask": "partial_overlaps.dcm"}, tmp_path
    assert "GREEN and ORANGE" in stopped(real_mask, *given)["segments_overlap"].examples[0]
    volume = highdicom.seg.segread(root / "partial_overlaps.dcm").get_volume(segment_numbers=[5, 3])
    want = labels(*np.moveaxis(volume.to_patient_orientation("HPL").array, 3, 0))
    assert np.array_equal(real_mask(*given, classes=["DARK_BLUE", "PURPLE"]), want)

    root, name = corpus / "volumes/slicer_seg", "SegmentationOverlapping.seg.nrrd"
    given = source, root, {"image": "CTChest4.nrrd", "mask": name}, tmp_path
    assert "overlapping sphere" in stopped(real_mask, *given)["segments_overlap"].examples[0]
    layers = nrrd.read(str(root / name))[0].transpose(0, 3, 2, 1)
    want = labels(layers[1] == 1, layers[0] == 2)
    classes = ["background", "overlapping sphere", "cervical vertebral column"]
    assert np.array_equal(real_mask(*given, classes=classes), want)
