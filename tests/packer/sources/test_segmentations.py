"""Segments as classes: matched by name, chosen by `classes`, and found for their scans."""

import copy
import re
import shutil

import nibabel
import numpy as np
import pytest
from made_segments import (
    CORE,
    DICOM,
    LIVER,
    SHAPE,
    SLICER,
    SPLEEN,
    TUMOUR,
    labels,
    mask_keys,
    packed,
    write_case,
    write_ct,
    write_seg,
    write_slicer,
)
from made_volumes import volume_recipe, write_nifti
from ruamel.yaml import YAML
from support import build, finding, found, stopped

import packer
import reader
from reader import PackError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both = pytest.mark.parametrize("source", ["volumes", "pairs"])
ALONE = {"mask": "*.seg.nrrd"}
TWO = labels(LIVER, TUMOUR)
NAMED = {0: "background", 1: "liver", 2: "tumour"}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def three_cases(root):
    write_case(root, "a", {"liver": LIVER, "tumour": TUMOUR})
    write_case(root, "b", {"Tumour": TUMOUR, "spleen": SPLEEN, "liver": LIVER}, "LABELMAP")
    write_case(root, "c", {"tumour": TUMOUR})


def line_of(stop, start):
    """The recipe's line that a remedy gives."""
    return YAML(typ="safe").load(re.search(rf"`({start}.*?)`", stop.action)[1])


@both
def test_matched_by_name(data, source):
    three_cases(data)
    pack, masks = packed(source, data)
    assert pack.classes == NAMED | {3: "spleen"}
    assert np.array_equal(masks, [TWO, labels(LIVER, TUMOUR, SPLEEN), 2 * TUMOUR])
    counts = reader.store.pack.store_of(data.parent / "out.pack").manifest.class_counts
    assert counts == dict(enumerate(np.bincount(np.ravel(masks))))


def test_files_that_agree_keep_their_numbers(data):
    write_slicer(data / "a.seg.nrrd", 1000 * np.int16(TUMOUR), [("tumour", 1000)])
    write_slicer(data / "b.seg.nrrd", 7 * np.int16(LIVER), [("liver", 7), ("tumour", 1000)])
    pack, masks = packed("volumes", data, ALONE)
    assert pack.classes == {0: "background", 7: "liver", 1000: "tumour"}
    assert np.array_equal(masks, [1000 * TUMOUR, 7 * LIVER])


def test_one_name_twice_and_a_segment_of_background(data):
    voxels = np.stack([labels(LIVER, TUMOUR, SPLEEN), CORE])
    segments = [("lesion", 1, 0), ("lesion", 2, 0), ("Background", 3, 0), ("lesion", 1, 1)]
    write_slicer(data / "a.seg.nrrd", voxels, segments)
    pack, masks = packed("volumes", data, ALONE)
    assert pack.classes == {0: "background", 1: "lesion"} and np.array_equal(masks, [TWO > 0])


def test_no_class_is_255(data):
    write_slicer(data / "a.seg.nrrd", LIVER * np.uint8(255), [("liver", 255)])
    assert np.array_equal(packed("volumes", data, ALONE)[1], [LIVER])


def test_unnamed_segments(data):
    write_slicer(data / "b.seg.nrrd", TWO, [("Segment_1", 1), ("Segment_2", 2)])
    pack, masks = packed("volumes", data, ALONE, fields=mask_keys(classes=[*NAMED.values()]))
    assert pack.classes == NAMED and np.array_equal(masks, [TWO])
    write_slicer(data / "a.seg.nrrd", TWO, [("liver", 1), ("tumour", 2)])
    pack, masks = packed("volumes", data, ALONE)
    assert pack.classes == NAMED and np.array_equal(masks, [TWO, TWO])
    assert found(pack)["segment_unnamed"] == 2


@pytest.mark.parametrize("listed", [{}, {"classes": [*NAMED.values()]}])
def test_unnamed_segments_among_files_that_number_differently(data, listed):
    write_slicer(data / "a.seg.nrrd", TWO, [("Segment_1", 1), ("Segment_2", 2)])
    write_slicer(data / "b.seg.nrrd", TWO, [("liver", 1), ("tumour", 2)])
    write_slicer(data / "c.seg.nrrd", labels(TUMOUR, LIVER), [("Tumour", 1), ("liver", 2)])
    given, keys = ("volumes", data, ALONE), {"fields": mask_keys(**listed)}
    stop = stopped(packed, *given, **keys)["segments_unmatched"]
    assert stop.examples == ["a.seg.nrrd: Segment_1 as liver, Segment_2 as tumour"]
    pack, masks = packed(*given, **keys, **line_of(stop, "accept"))
    assert pack.classes == NAMED and np.array_equal(masks, [TWO] * 3)
    pack, masks = packed(*given, **line_of(stop, "fields"))
    assert pack.classes == NAMED | {3: "Segment_1", 4: "Segment_2"}
    assert np.array_equal(masks, [3 * LIVER + 4 * TUMOUR, TWO, TWO])


def test_an_unnamed_segment_beside_every_class_is_a_further_one(data):
    write_slicer(data / "a.seg.nrrd", TWO, [("liver", 1), ("Segment_2", 2)])
    write_slicer(data / "b.seg.nrrd", 2 * np.uint8(LIVER), [("liver", 2)])
    pack, masks = packed("volumes", data, ALONE)
    assert pack.classes[2] == "Segment_2" and np.array_equal(masks, [TWO, LIVER])


@pytest.mark.parametrize(
    ("second", "example"),
    [
        ([("tumour", 1), ("liver", 2)], "tumour is 1, but 2 in a.seg.nrrd"),
        ([("spleen", 1)], "1 is spleen, but liver in a.seg.nrrd"),
    ],
)
def test_map_and_threshold_go_by_numbers(data, second, example):
    write_slicer(data / "a.seg.nrrd", TWO, [("liver", 1), ("tumour", 2)])
    given, keys = ("volumes", data, ALONE), {"fields": mask_keys(map={2: 0})}
    assert np.array_equal(packed(*given, **keys)[1], [LIVER])
    renamed = mask_keys(map={1: 1}, classes=["air", "organ", "lesion"])
    assert packed(*given, fields=renamed)[0].classes == {0: "air", 1: "organ", 2: "lesion"}
    write_slicer(data / "b.seg.nrrd", TWO, second)
    stop = stopped(packed, *given, **keys)["segments_differ"]
    assert stop.examples == [f"b.seg.nrrd: {example}"]
    assert np.array_equal(packed(*given, **keys, accept=["segments_differ"])[1], [LIVER] * 2)
    assert np.array_equal(packed(*given, fields=mask_keys(threshold=1))[1], [TWO > 0] * 2)


@both
def test_beside_plain_label_volumes(data, source):
    write_case(data, "a", {"tumour": TUMOUR})
    write_ct(data / "b/ct")
    write_slicer(data / "b/seg.nrrd", TWO, [])
    members, keys = DICOM | {"mask": "{case}/seg.*"}, mask_keys(classes=[*NAMED.values()])
    pack, masks = packed(source, data, members, fields=keys)
    assert pack.classes == NAMED and np.array_equal(masks, [2 * TUMOUR, TWO])


@pytest.mark.parametrize(("source", "members"), [("pairs", DICOM), ("volumes", SLICER)])
def test_overlaps(data, source, members):
    segments = {"liver": LIVER, "lobe": LIVER, "core": CORE, "tumour": TUMOUR}
    write_case(data, "a", segments)
    write_slicer(data / "a/a.seg.nrrd", np.stack([*segments.values()]), segments)

    def choosing(*classes, **keys):
        return packed(source, data, members, fields=mask_keys(classes=classes), **keys)

    stop = stopped(packed, source, data, members)["segments_overlap"]
    pack, masks = packed(source, data, members, **line_of(stop, "fields"))
    assert pack.classes == NAMED and np.array_equal(masks, [TWO])
    assert "lobe, core" in finding(pack, "segments_left_out").examples[0]
    (example,) = stopped(choosing, "background", "liver", "core")["segments_overlap"].examples
    assert example.endswith(": liver and core")
    assert np.array_equal(
        choosing("liver", "core", accept="segments_overlap")[1], [1 * LIVER + CORE]
    )
    assert np.array_equal(choosing("core", "liver", accept="segments_overlap")[1], [2 * LIVER])
    assert np.array_equal(
        packed(source, data, members, fields=mask_keys(threshold=1))[1], [TWO > 0]
    )


def test_overlapping_segments_as_two_masks(data):
    write_case(data, "a", {"liver": LIVER, "core": CORE})
    fields = mask_keys(classes={1: "liver"}) | {"inner": {"kind": "mask", "classes": {2: "core"}}}
    pack, masks = packed("volumes", data, DICOM | {"inner": DICOM["mask"]}, fields=fields)
    assert np.array_equal([masks[0], pack[0]["inner"]], [LIVER, 2 * CORE])
    assert pack.classes == {0: "background", 1: "liver", 2: "core"}


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["background", "livr"], "no file has a segment named 'livr'; did you mean 'liver'"),
        (["kidney", "liver"], "no file has a segment named 'kidney'"),
        ({0: "liver", 1: "tumour"}, "0 is the background"),
    ],
)
def test_classes_that_do_not_fit(data, classes, message):
    write_case(data, "a", {"liver": LIVER, "tumour": TUMOUR})
    with pytest.raises(PackError, match=message):
        packed("volumes", data, fields=mask_keys(classes=classes))


@both
def test_a_file_for_each_segment(data, source):
    ct = write_ct(data / "a/ct")
    write_seg(data / "a/seg1.dcm", ct, {"liver": LIVER})
    write_seg(data / "a/seg2.dcm", ct, {"tumour": TUMOUR})
    write_case(data, "b", {"tumour": TUMOUR})
    pack, masks = packed(source, data)
    assert pack.classes == NAMED and np.array_equal(masks, [TWO, 2 * TUMOUR])

    third = write_seg(data / "a/seg3.dcm", ct, {"core": CORE})
    assert stopped(packed, source, data)["segments_overlap"].examples[0].endswith("liver and core")
    assert np.array_equal(packed(source, data, fields=mask_keys(classes=NAMED))[1], masks)
    write_seg(third, ct, {"liver": CORE | SPLEEN})
    stops = stopped(packed, source, data)
    assert stops.keys() == {"segments_repeated"}
    assert stops["segments_repeated"].examples[0].endswith("liver, in a/seg1.dcm and in a/seg3.dcm")
    united = packed(source, data, accept="segments_repeated")[1][0]
    assert np.array_equal(united, labels(LIVER | SPLEEN, TUMOUR))

    third.write_bytes(third.read_bytes()[:-9])  # its case would lack a segment
    assert np.array_equal(packed(source, data, on_error="skip")[1], [2 * TUMOUR])


@both
def test_a_damaged_file_that_only_its_uid_ties_to_a_case(data, source):
    for case in "12":
        ct = write_ct(data / f"1.{case}")
        write_seg(data / f"2.{case}/1.dcm", ct, {"liver": LIVER})
        last = write_seg(data / f"3.{case}/1.dcm", ct, {"tumour": TUMOUR})
    given = source, data, dict.fromkeys(DICOM, "*/*.dcm")
    last.write_bytes(last.read_bytes()[:-9])
    assert np.array_equal(packed(*given, on_error="skip")[1], [TWO])
    last.write_bytes(last.read_bytes()[:400])  # it now ends before that UID
    assert stopped(packed, *given, on_error="skip")["segments_lost"].examples == ["3.2/1.dcm"]
    shutil.rmtree(data / "3.1")
    shutil.rmtree(data / "2.2")  # it was the only file of a case, as the others are
    assert np.array_equal(packed(*given, on_error="skip")[1], [LIVER])


def test_a_file_that_refers_to_several_series(data):
    def referring_to(ct):
        def change(file):
            file.ReferencedSeriesSequence.append(copy.deepcopy(file.ReferencedSeriesSequence[0]))
            file.ReferencedSeriesSequence[1].SeriesInstanceUID = ct[0].SeriesInstanceUID

        return change

    scans = [write_ct(data / f"ct/{n}") for n in range(3)]
    for n, ct in enumerate(scans):
        write_seg(data / f"seg/x{n}.dcm", ct, {"liver": LIVER}, change=referring_to(ct))
    write_seg(data / "seg/y.dcm", scans[0], {"tumour": TUMOUR}, change=referring_to(scans[1]))
    pack = packed("volumes", data, {"image": "ct", "mask": "seg"}, on_error="skip")[0]
    assert [sample["image_path"] for sample in pack] == ["ct/2"]


def test_a_field_with_no_kind(data):
    write_case(data, "a", {"liver": LIVER})
    with pytest.raises(PackError, match=r"add `fields: \{mask: \{kind: mask\}\}`"):
        packed("pairs", data, fields={})


def test_a_list_of_patterns_and_the_mask_first(data):
    ct = write_ct(data / "a/ct")
    write_seg(data / "a/liver.dcm", ct, {"liver": LIVER})
    write_seg(data / "a/tumour.dcm", ct, {"tumour": TUMOUR})
    members = {"mask": ["{case}/liver.dcm", "{case}/tumour.dcm"], "image": "{case}/ct"}
    assert np.array_equal(packed("volumes", data, members)[1], [TWO])


@both
@pytest.mark.parametrize(
    ("ct", "seg", "image", "mask"),
    [
        ("{}", "{}/0.dcm", "{case}/*.dcm", "{case}/*.dcm"),
        ("{}/x{}", "{}/y{}/1", "{case}/**", "{case}/**"),
        ("{}/x", "{}/y/1.dcm", "{case}/*/*.dcm", "{case}/*/1.dcm"),
        ("scans/{}", "drawn/{}.dcm", "scans", "drawn"),
        ("1.{}", "2.{}.9/1-1.dcm", "*/*.dcm", "*/*.dcm"),
    ],
)
def test_where_the_file_lies(data, source, ct, seg, image, mask):
    for case, voxels in (("1", LIVER), ("2", TUMOUR)):
        slices = write_ct(data / ct.replace("{}", case))
        write_seg(data / seg.replace("{}", case), slices, {"organ": voxels})
    members = {"image": image, "mask": mask}
    assert np.array_equal(packed(source, data, members)[1], [LIVER, TUMOUR])


@both
def test_a_case_with_several_series(data, source):
    write_ct(data / "a/1")
    write_seg(data / "a/3/1.dcm", write_ct(data / "a/2"), {"liver": LIVER})
    pack, masks = packed(source, data, dict.fromkeys(DICOM, "{case}/*/*.dcm"))
    assert np.array_equal(masks, [LIVER]) and pack[0]["image_path"].startswith("a/2")
    assert finding(pack, "scan_unsegmented").examples == ["a/1"]


def test_copies_of_one_series_go_by_name(data):
    for case, voxels in (("a", LIVER), ("b", TUMOUR)):
        write_seg(data / case / "seg.dcm", write_ct(data / case / "ct", series="1"), {"x": voxels})
    assert np.array_equal(packed("volumes", data)[1], [LIVER, TUMOUR])


@both
def test_a_scan_with_no_segmentation_is_not_taken_for_empty(data, source):
    write_case(data, "a", {"liver": LIVER})
    write_ct(data / "b/ct")
    with pytest.raises(PackError, match=r"image b.* has no mask"):
        packed(source, data)


@pytest.mark.parametrize("match", ["name", "sorted", "slice_position"])
def test_slices_of_a_nifti_scan(data, match):
    affine = nibabel.affines.from_matvec(np.diag([-0.5, 0.7, 2]), [10, -24.2, -31])  # rows flipped
    write_nifti(data / "a.nii", np.ones(SHAPE[::-1], np.int16), affine)
    name = "x" if match == "sorted" else "a"
    write_slicer(data / f"{name}.seg.nrrd", TWO[1:7], [("liver", 1), ("tumour", 2)], (1, 0, 0))
    masks = packed("pairs", data, {"image": "*.nii", "mask": "*.seg.nrrd"}, match=match)[1]
    assert np.array_equal(masks, [TWO[:, ::-1]])


def recipe_of(source, root, keys=None, **more):
    recipe = volume_recipe(root, DICOM, keys, **more)
    return recipe | {"source": recipe["source"] | {"type": source}}


def test_like(data, tmp_path):
    three_cases(data / "train")
    write_case(data / "val", "d", {"spleen": SPLEEN, "liver": LIVER})
    train = build(recipe_of("volumes", data / "train"), tmp_path / "train.pack")
    want = [1 * LIVER + 3 * SPLEEN]
    stop = stopped(packed, "volumes", data / "val")["classes_differ"]
    listed = build(
        recipe_of("volumes", data / "val", line_of(stop, "classes")), tmp_path / "val.pack"
    )
    pack, masks = packed("volumes", data / "val", like=tmp_path / "train.pack")
    assert pack.classes == listed.classes == train.classes and np.array_equal(masks, want)
    assert all(np.array_equal(a["mask"], b["mask"]) for a, b in zip(pack, listed, strict=True))

    write_case(data / "val", "d", {"kidney": CORE, "spleen": SPLEEN})
    with pytest.raises(PackError, match="that pack has no class 'kidney'"):
        packed("volumes", data / "val", like=tmp_path / "train.pack")
    chosen = mask_keys(classes=["liver", "spleen"])
    build(recipe_of("volumes", data / "train", fields=chosen), tmp_path / "train.pack")
    assert np.array_equal(
        packed("volumes", data / "val", like=tmp_path / "train.pack")[1], [2 * SPLEEN]
    )


def test_like_a_pack_of_probabilities(data, tmp_path):
    write_case(data / "one", "a", {"liver": 0.7 * LIVER, "tumour": 0.6 * TUMOUR}, "FRACTIONAL")
    write_case(data / "other", "b", {"tumour": TUMOUR})
    build(recipe_of("volumes", data / "one", fields=mask_keys(threshold=0.5)), tmp_path / "p")
    assert np.array_equal(packed("volumes", data / "other", like=tmp_path / "p")[1], [2 * TUMOUR])


def test_files_and_limit_leave_the_numbers(data, tmp_path):
    three_cases(data)
    pack = build(recipe_of("pairs", data, {"files": ["c"]}), tmp_path / "p")
    assert max(sample["mask"].max() for sample in pack) == 2 and pack.classes[2] == "tumour"
    assert packed("pairs", data, limit=1)[0].classes == pack.classes


@both
def test_rebuilds(data, tmp_path, source):
    each = 1 if source == "volumes" else SHAPE[0]

    def decoded(keys=None, **more):
        recipe = recipe_of(source, data, keys, **more)
        return packer.build(recipe, tmp_path / "p", workers=0)["images_decoded"]

    write_case(data, "b", {"liver": LIVER, "tumour": TUMOUR})
    assert (decoded(), decoded()) == (2 * each, 0)
    write_case(data, "c", {"spleen": SPLEEN})  # a new class, and no other mask changes
    assert each < decoded() <= 2 * each
    assert decoded(fields=mask_keys(classes=["liver", "tumour", "spleen"])) == 0
    assert decoded() == 0

    write_case(data, "a", {"Tumour": TUMOUR})
    stop = stopped(decoded)["labels_moved"]
    assert stop.examples == ["liver from 1 to 2", "tumour from 2 to 1"]
    decoded(line_of(stop, "classes"))
    assert reader.Pack(tmp_path / "p").classes == NAMED | {3: "spleen"}

    assert 0 < decoded(fields=mask_keys(classes={1: "liver", 2: "tumour", 4: "spleen"})) <= each
    assert max(sample["mask"].max() for sample in reader.Pack(tmp_path / "p")) == 4


def test_a_class_that_leaves_with_its_case(data, tmp_path):
    write_case(data, "a", {"liver": LIVER})
    write_case(data, "b", {"tumour": TUMOUR})
    packer.build(recipe_of("volumes", data), tmp_path / "p", workers=0)
    shutil.rmtree(data / "a")
    stop = stopped(packer.build, recipe_of("volumes", data), tmp_path / "p", workers=0)
    pack = build(
        recipe_of("volumes", data, line_of(stop["labels_moved"], "classes")), tmp_path / "p"
    )
    assert np.array_equal(pack[0]["mask"], 2 * TUMOUR)
