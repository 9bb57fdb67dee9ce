"""`packer init` on scans with segmentations, and the other commands on their packs."""

import shutil

import nibabel
import numpy as np
import pytest
from made_segments import (
    CORE,
    LIVER,
    TUMOUR,
    labels,
    packed,
    write_case,
    write_ct,
    write_seg,
    write_slicer,
)
from made_volumes import values
from support import build, stopped

import packer
from packer.commands import display
from packer.commands.export.export import export
from packer.commands.init.init import init
from packer.commands.look.captions import title_in, title_of
from packer.commands.report.report import report
from reader.store.pack import store_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("in_this_process"),
]
TWO = labels(LIVER, TUMOUR)
NAMED = {0: "background", 1: "liver", 2: "tumour"}


def write(root, scan, masks, cases=(1, 12), others=()):
    """Each name is filled in with a case `i`, and with a number `j` that tells nothing of it."""
    for i in cases:
        words = {"i": i, "j": 7919 * i + 13}
        path = root / scan.format(**words)
        if path.suffix == ".nrrd":
            write_slicer(path, values(*TWO.shape), [])
        else:
            ct = write_ct(path)
        for other in others:
            write_ct(root / other.format(**words))
        segments = [("liver", LIVER), ("tumour", TUMOUR)][:: 1 if i == 1 else -1]
        for mask, some in zip(
            masks, [[one] for one in segments] if masks[1:] else [segments], strict=True
        ):
            if (path := root / mask.format(**words)).suffix == ".nrrd":
                names, voxels = zip(*some, strict=True)
                write_slicer(path, np.stack(voxels), names)
            else:
                write_seg(path, ct, some)


def built(root):
    init(root, root.parent / "r.yaml")
    return build(root.parent / "r.yaml")


LAYOUTS = {
    "a folder each": ("p{i}/ct", ["p{i}/seg.dcm"]),
    "in the series": ("p{i}", ["p{i}/x{j}.dcm"]),
    "two trees": ("images/p{i}", ["labels/p{i}.dcm"]),
    "no extension": ("p{i}/DICOM", ["p{i}/SEG{j}"]),
    "a file for each segment": ("p{i}/ct", ["p{i}/seg/{j}.dcm", "p{i}/seg/{j}1.dcm"]),
    "TCIA": ("C/P-{i}/1-1-2000-{j}/2.0-CT-{j}1", ["C/P-{i}/1-1-2000-{j}/300.0-Seg-{j}2/1-1.dcm"]),
    "by UID": ("1.2.{i}", ["1.3.{j}/1-1.dcm"]),
    "Slicer": ("p{i}.nrrd", ["p{i}.seg.nrrd"]),
    "Slicer's scenes": ("p{i}/{j} CT abd.nrrd", ["p{i}/Segmentation.seg.nrrd"]),
    "Slicer on a series": ("p{i}/ct", ["p{i}/Segmentation_{j}.seg.nrrd"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(data, layout):
    write(data, *LAYOUTS[layout])
    pack = built(data)
    assert pack.classes == NAMED and np.array_equal([sample["mask"] for sample in pack], [TWO] * 2)
    assert "on_error" not in (data.parent / "r.yaml").read_text()


@pytest.mark.parametrize(
    ("layout", "other"),
    [("a folder each", "p{i}/pet"), ("by UID", "1.1.{j}"), ("a folder each", "q{i}/ct")],
)
def test_series_with_no_segmentation(data, layout, other):
    write(data, *LAYOUTS[layout], cases=(1, 2), others=[other])
    scans = [LAYOUTS[layout][0].format(i=i) for i in (1, 2)]
    assert [sample["image_path"] for sample in built(data)] == scans


def test_a_validation_split(data):
    write(data / "train", *LAYOUTS["a folder each"], cases=(1, 2))
    write(data / "val", *LAYOUTS["a folder each"], cases=(3,))
    assert len(built(data)) == 2
    assert np.array_equal([sample["mask"] for sample in build(data.parent / "r-val.yaml")], [TWO])


def test_the_note_on_splitting_by_patient(data):
    for patient in "ab":
        write(data / patient, *LAYOUTS["a folder each"], cases=(1, 2))
    (note,) = init(data, data.parent / "r.yaml")["notes"]
    assert note.endswith('reader.split(dataset, [0.8, 0.2], by="group")')
    assert [sample["group"] for sample in build(data.parent / "r.yaml")] == list("aabb")


def test_two_readers_are_left_to_the_user(data):
    write(data, *LAYOUTS["Slicer's scenes"])
    shutil.copy(data / "p1/Segmentation.seg.nrrd", data / "p1/final.seg.nrrd")
    (note,) = init(data, data.parent / "r.yaml")["notes"]
    assert note.endswith("the end of r.yaml says what to do")
    recipe = (data.parent / "r.yaml").read_text()
    assert "p1/Segmentation.seg.nrrd" in recipe and "p1/final.seg.nrrd" in recipe


@pytest.mark.parametrize(("source", "title"), [("volumes", "ct.nrrd"), ("pairs", "ct.nrrd #0")])
def test_the_title_of_a_single_case(data, source, title):
    write(data, "ct.nrrd", ["a.seg.nrrd"], cases=(1,))
    pack = packed(source, data, {"image": "ct.nrrd", "mask": "a.seg.nrrd"})[0]
    assert pack[0]["key"] == {"volumes": ".", "pairs": "0"}[source]
    assert title_of(store_of(pack), 0) == title_in(pack[0]) == title


def test_one_of_a_kind_is_told_in_the_singular(data):
    write(data, *LAYOUTS["Slicer"], cases=(1,))
    init(data, data.parent / "r.yaml")
    assert ": 1 sample in 1 shard," in next(
        display.built(packer.build(data.parent / "r.yaml", workers=0))
    )


def test_probabilities(data):
    write_case(data, "a", {"liver": LIVER * 0.8 + TUMOUR * 0.2}, "FRACTIONAL")
    assert np.array_equal(built(data)[0]["mask"], LIVER)


def test_overlaps_are_left_to_the_user(data):
    for case in "ab":
        write_seg(data / case / "z.dcm", write_ct(data / case), {"liver": LIVER, "core": CORE})
    assert stopped(built, data).keys() == {"segments_overlap"}
    assert 'classes: ["background", "liver"]' in (data.parent / "r.yaml").read_text()


@pytest.mark.parametrize(("folder", "first"), [("dicom_seg", "Liver"), ("slicer_seg", "ribs")])
def test_real_folders(corpus, tmp_path, folder, first):
    init(corpus / "volumes" / folder, tmp_path / "r.yaml")
    assert build(tmp_path / "r.yaml").classes[1] == first


@pytest.mark.parametrize("source", ["volumes", "pairs"])
def test_other_commands(data, tmp_path, source):
    write(data, *LAYOUTS["a folder each"], cases=(1, 2))
    pack, path = packed(source, data)[0], tmp_path / "out.pack"
    packer.preview(path, tmp_path / "sheet.png")
    report(store_of(path), tmp_path / "report.html")
    assert "tumour" in (tmp_path / "report.html").read_text("utf-8")
    export(store_of(path), tmp_path / "out")
    again = build(tmp_path / "out/recipe.yaml")
    assert again.classes == NAMED
    assert np.array_equal([one["mask"] for one in again], [one["mask"] for one in pack])
    if source == "volumes":
        packer.save_volume(pack[1]["mask"], pack[1], tmp_path / "p.nii")
        assert np.array_equal(nibabel.load(tmp_path / "p.nii").get_fdata().T, TWO)
