"""DICOM SEG and 3D Slicer's .seg.nrrd: read where the voxels are the classes, and else a stop."""

import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from made_volumes import blocks, build_volumes, expected, values, write_series
from support import stopped

from reader import PackError

LABELS = blocks(10, 9, 6)
ALONE = {"mask": "*.seg.nrrd"}


def write_slicer(path, names, voxels=LABELS):
    header = {"space": "LPS", "space directions": np.eye(3), "space origin": [0, 0, 0]}
    if voxels.ndim == 4:
        header["space directions"] = np.vstack([[np.nan] * 3, np.eye(3)])
    for number, (value, name) in enumerate(names.items()):
        header |= {f"Segment{number}_Name": name, f"Segment{number}_LabelValue": value}
    nrrd.write(str(path), voxels, header)


@pytest.mark.parametrize(
    ("second", "example"),
    [
        ({1: "tumour", 2: "liver"}, "tumour is 1, but 2 in a.seg.nrrd"),
        ({1: "spleen"}, "1 is spleen, but liver in a.seg.nrrd"),
    ],
)
def test_cases_that_number_their_segments_differently(data, second, example):
    write_slicer(data / "a.seg.nrrd", {1: "liver", 2: "tumour"})
    write_slicer(data / "b.seg.nrrd", second)
    stop = stopped(build_volumes, data, ALONE)["segments_differ"]
    assert stop.examples == [f"b.seg.nrrd: {example}"]
    assert (build_volumes(data, ALONE, accept=["segments_differ"])[1]["mask"] == LABELS.T).all()
    pack = build_volumes(data, ALONE, fields={"mask": {"kind": "mask", "threshold": 1}})
    assert (pack[1]["mask"] == (LABELS.T > 0)).all()


@pytest.mark.parametrize(
    "second", [{2: "Tumour"}, {1: "Segment_3"}, {2: "tumour", 3: "tumour"}, {}]
)
def test_cases_that_agree(data, second):
    write_slicer(data / "a.seg.nrrd", {1: "liver", 2: "tumour"})
    write_slicer(data / "b.seg.nrrd", second)
    assert all((sample["mask"] == LABELS.T).all() for sample in build_volumes(data, ALONE))


def test_layers(data):
    write_slicer(data / "a.seg.nrrd", {1: "liver", 2: "tumour"}, np.stack([LABELS, LABELS[::-1]]))
    assert stopped(build_volumes, data, ALONE).keys() == {"segments_layered"}
    assert build_volumes(data, {"image": "*.nrrd"})[0]["image"].shape[3] == 2


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return [dataset]


def write_seg(root, case, frames, names=("liver",), kind="BINARY"):
    """A CT of 12 slices, and a SEG whose `frames` are pairs of a segment and a slice."""
    write_series(root / case / "ct", values(12, 4, 8), range(12))
    (file,) = item(Modality="SEG", SOPClassUID=pydicom.uid.SegmentationStorage)
    pixels = np.tile(np.eye(4, 8, dtype=np.uint8), (len(frames), 1, 1))
    file.set_pixel_data(pixels * (200 if kind == "FRACTIONAL" else 1), "MONOCHROME2", 8)
    if kind == "BINARY":
        file.PixelData = pydicom.pixels.pack_bits(pixels)
        file.BitsAllocated, file.BitsStored, file.HighBit = 1, 1, 0
    file.SegmentationType = kind
    file.SegmentSequence = [
        item(SegmentNumber=n, SegmentLabel=s)[0] for n, s in enumerate(names, 1)
    ]
    file.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=[0.7, 0.5], SliceThickness=1),
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
    )
    file.PerFrameFunctionalGroupsSequence = [
        item(
            SegmentIdentificationSequence=item(ReferencedSegmentNumber=segment),
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
        )[0]
        for segment, z in frames
    ]
    file.save_as(root / case / "seg.dcm", enforce_file_format=True)


def segmented(root, **keys):
    members = {"image": "{case}/ct", "mask": "{case}/seg.dcm"}
    return build_volumes(root, members, root.parent / "p", **keys)


def test_one_segment_with_no_gap(data):
    write_seg(data, "a", [(1, 4), (1, 3), (1, 2)])
    assert segmented(data)[0]["mask"].sum(axis=(1, 2)).tolist() == [0, 0, 4, 4, 4] + [0] * 7
    write_seg(data, "b", [(1, 2), (1, 3)], ["spleen"])
    assert stopped(segmented, data).keys() == {"segments_differ"}


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        ([(1, 1), (1, 2), (1, 3), (2, 9), (2, 10)], "segments_merged"),
        ([(1, 1), (1, 2), (1, 3), (1, 9), (1, 10)], "segment_gap"),
        ([(1, 2), (1, 6)], "segment_gap"),
    ],
)
def test_frames_that_are_no_volume(data, frames, code):
    write_seg(data, "a", frames, ["liver", "tumour"])
    assert "segimage2itkimage" in stopped(segmented, data)[code].action


def test_segments_in_one_slice(data):
    write_seg(data, "a", [(1, 1), (1, 2), (2, 2)], ["liver", "tumour"])
    with pytest.raises(PackError, match=r"several segments.*segimage2itkimage"):
        segmented(data)


def test_probabilities(data):
    write_seg(data, "a", [(1, 1), (1, 2)], kind="FRACTIONAL")
    assert stopped(segmented, data).keys() == {"segment_fractional"}
    pack = segmented(data, fields={"mask": {"kind": "mask", "threshold": 128}})
    assert pack[0]["mask"].sum() == 8


@pytest.mark.parametrize(
    ("folder", "image", "mask", "labels"),
    [
        ("dicom_seg", "ct-3slice", "liver.dcm", "liver_seg.nrrd"),
        ("slicer_seg", "CTChest4.nrrd", "Segmentation.seg.nrrd", "Segmentation.seg.nrrd"),
    ],
)
def test_real_segmentations(corpus, tmp_path, folder, image, mask, labels):
    root = corpus / "volumes" / folder
    (sample,) = build_volumes(root, {"image": image, "mask": mask}, tmp_path)
    assert (sample["mask"] == expected(sitk.ReadImage(root / labels), sample, True)).all()
