"""Made-up scans and their segmentations, which highdicom and pynrrd write."""

import pickle
from functools import partial
from pathlib import Path
from uuid import uuid4

import highdicom
import nrrd
import numpy as np
import pydicom
from made_volumes import build_volumes, values
from make_example_data import write_slice
from pydicom.sr.coding import Code
from support import build_pairs

SHAPE = (9, 7, 5)  # 35 pixels a frame, so that frames start within a byte
ORIGIN, SPACING = (-10.0, 20.0, -31.0), (0.5, 0.7, 2.0)  # in LPS, along x, y and z
LIVER, TUMOUR, SPLEEN = np.zeros((3, *SHAPE), bool)
LIVER[[1, 2, 6], 1:4, 1:3] = TUMOUR[2:4, 4:6, 2:4] = SPLEEN[7, 2:5, 3] = True
LIVER[2, 1, 1] = False
CORE = LIVER & (np.arange(9) == 2)[:, None, None]  # it overlaps the liver
DICOM = {"image": "{case}/ct/*.dcm", "mask": "{case}/seg*.dcm"}
SLICER = {"image": "{case}/ct/*.dcm", "mask": "{case}/*.seg.nrrd"}
_UNKNOWN = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate",
    "StudyTime", "AccessionNumber",
)  # fmt: skip
_TISSUE = Code("85756007", "SCT", "Tissue")
_WRITTEN = {}


def write_ct(folder, heights=None, series=None, slope=0):
    """Returns its slices from the lowest up. `slope` tilts the stack."""
    heights = np.arange(SHAPE[0]) * SPACING[2] if heights is None else heights
    series, (x, y, z) = series or str(folder).rpartition("data")[2], ORIGIN
    tags = dict.fromkeys(_UNKNOWN, "") | {"PixelSpacing": [0.7, 0.5], "SliceThickness": 3}
    tags |= {"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4"}
    paths = [folder / f"{len(heights) - number}.dcm" for number in range(len(heights))]
    for path, pixels, up in zip(paths, values(len(paths), *SHAPE[1:]), heights, strict=True):
        position = [x, float(y + slope * up), float(z + up)]
        keys = tags | {"ImagePositionPatient": position}
        write = partial(write_slice, path, np.rint(pixels), series, 0, **keys)
        _write_once(path, write, path.name, pixels, series, position)
    return list(map(pydicom.dcmread, paths))


def _write_once(path, write, *inputs):
    """The libraries are slow, so a file with the inputs of an earlier one is a copy of that."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if (key := pickle.dumps(inputs)) in _WRITTEN:
        path.write_bytes(_WRITTEN[key])
    else:
        write()
        _WRITTEN[key] = path.read_bytes()


def made_seg(ct, segments, kind="BINARY", **options):
    """`segments` are pairs of a name and its voxels, or a dict of them."""
    names, voxels = zip(
        *(segments.items() if isinstance(segments, dict) else segments), strict=True
    )
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, _TISSUE, _TISSUE, "MANUAL")
        for number, name in enumerate(names, 1)
    ]
    pixels = np.stack(voxels, -1).astype(np.float32 if kind == "FRACTIONAL" else np.uint8)
    if affine := options.pop("affine", None):
        keys = {"channels": {"SegmentNumber": range(1, len(names) + 1)}}
        pixels = highdicom.Volume(pixels, np.array(affine, float), "PATIENT", "1.2.4", **keys)
    uids = highdicom.UID(), 2, highdicom.UID(), 1
    return highdicom.seg.Segmentation(ct, pixels, kind, descriptions, *uids, *"abcd", **options)


def write_seg(path, ct, segments, kind="BINARY", change=None, **options):
    def write():
        file = made_seg(ct, segments, kind, **options)
        if change:
            change(file)
        file.save_as(path)

    # A change may not pickle, so its file is always made anew.
    slices = [Path(one.filename).read_bytes() for one in ct]
    _write_once(path, write, slices, segments, kind, options, change and uuid4())
    return path


def write_case(root, case, segments, kind="BINARY", **options):
    return write_seg(
        root / case / "seg.dcm", write_ct(root / case / "ct"), segments, kind, **options
    )


def write_slicer(path, voxels, segments, start=(0, 0, 0), **fields):
    """`voxels` is (D, H, W) or (layers, D, H, W), and begins at the CT's voxel `start`.

    Each segment is its name, or that with its LabelValue and Layer.
    """
    header = {"space": "left-posterior-superior", "space directions": np.diag(SPACING)}
    header["space origin"] = np.add(ORIGIN, np.multiply(start[::-1], SPACING))
    header |= fields
    if voxels.ndim == 4:
        header["space directions"] = np.vstack([[np.nan] * 3, header["space directions"]])
        header["kinds"] = ["list", "domain", "domain", "domain"]
    notes = []
    for number, segment in enumerate(segments):
        given = zip(("Name", "LabelValue", "Layer"), np.atleast_1d(segment), strict=False)
        notes += [f"Segment{number}_{key}:={value}" for key, value in given]
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = voxels.T if voxels.ndim == 3 else voxels.transpose(0, 3, 2, 1)
    nrrd.write(str(path), stored.astype(np.uint8 if voxels.dtype == bool else voxels.dtype), header)
    lines = "\n".join(["", *notes, "", ""]).encode()  # pynrrd writes only ASCII
    path.write_bytes(path.read_bytes().replace(b"\n\n", lines, 1))
    return path


def labels(*masks):
    """The first is class 1."""
    return sum(index * np.uint8(mask) for index, mask in enumerate(masks, 1))


def mask_keys(**keys):
    return {"mask": {"kind": "mask", **keys}}


def packed(kind, root, members=DICOM, **keys):
    """A pack of either source, and each case's mask as (D, H, W)."""
    keys = {"fields": mask_keys()} | keys
    if kind == "volumes":
        pack = build_volumes(root, members, root.parent / "out.pack", **keys)
        return pack, [sample["mask"].copy() for sample in pack]
    pack, scans = build_pairs(root, root.parent, members, **keys), {}
    for sample in pack:
        scans.setdefault(sample["series"], []).append(sample["mask"])
    return pack, list(map(np.stack, scans.values()))
