"""NRRD, MetaImage and a fourth axis. Voxels come from arrays made here, places from formulas."""

import bz2
import gzip
import io
import shutil
import sys
import tracemalloc
import zlib

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from support import build_folder, build_pairs, found, noise, save

from packer import formats
from packer.errors import Unreadable
from packer.files.locators import locate
from packer.formats.detached import read_whole
from packer.formats.interface import DecodeRequest
from packer.sources.pictures import probing
from reader import PackError

VOLUME = noise(3, 5, 6, dtype=np.int16) - 900  # slices, rows, columns
TURN = np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]])  # a column for each axis
STEPS, ORIGIN = np.array([0.5, 0.75, 3]), np.array([10.0, -20, 30])


def read(data):
    header = formats.probe(data, 10**6)
    frames = formats.decode(data, DecodeRequest(), print)
    return header, np.stack([frames(number) for number in range(header.frames)])


def written(path, volume=VOLUME, compress=False, vector=False):
    image = SimpleITK.GetImageFromArray(volume, isVector=vector)
    if image.GetDimension() == 3:
        image.SetDirection(TURN.ravel())
        image.SetSpacing(STEPS)
        image.SetOrigin(ORIGIN)
    path.parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(image, path, compress)
    return read_whole(locate(path))


def planes(signs=(-1, -1, 1)):
    across, down, step = (TURN * STEPS).T * signs
    return [np.r_[ORIGIN * signs + k * step, down, across] for k in range(3)]


def nrrd(*lines, body=None, sizes="6 5 3", encoding="raw", endian="little"):
    start = ["NRRD0005", "type: short", f"dimension: {len(sizes.split())}", f"sizes: {sizes}"]
    text = "\n".join([*start, f"encoding: {encoding}", f"endian: {endian}", *lines])
    return text.encode() + b"\n\n" + (VOLUME.tobytes() if body is None else body)


def meta(*lines, body=None, sizes="6 5 3", file="LOCAL"):
    start = [f"NDims = {len(sizes.split())}", f"DimSize = {sizes}", "ElementType = MET_SHORT"]
    text = "\r\n".join([*start, *lines, f"ElementDataFile = {file}", ""])
    return text.encode() + (VOLUME.tobytes() if body is None else body)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("extension", ["nrrd", "nhdr", "mha", "mhd"])
def test_what_itk_writes(data, extension, compress):
    header, voxels = read(written(data / f"a.{extension}", compress=compress))
    assert np.array_equal(voxels, VOLUME)
    assert (header.dtype, header.channels, header.fourth_axis) == ("int16", 1, False)
    assert np.allclose(header.planes, planes())
    assert np.allclose(header.spacing, STEPS[::-1])
    assert np.allclose(np.diff(header.positions), 3)


RAW, BIG = VOLUME.tobytes(), VOLUME.astype(">i2").tobytes()
TEXT = " ".join(map(str, VOLUME.ravel())).encode()
ENCODED = {
    "nrrd, big": nrrd(endian="big", body=BIG),
    "nrrd, bzip2": nrrd(encoding="bz2", body=bz2.compress(RAW)),
    "nrrd, two streams": nrrd(encoding="gz", body=gzip.compress(RAW[:9]) + gzip.compress(RAW[9:])),
    "nrrd, text": nrrd(encoding="ascii", body=TEXT),
    "nrrd, skips": nrrd("line skip: 1", "byte skip: 2", body=b"a\nbc" + RAW),
    "nrrd, skip in gzip": nrrd("byte skip: 2", encoding="gzip", body=gzip.compress(b"ab" + RAW)),
    "nrrd, last bytes": nrrd("byte skip: -1", body=b"abcde" + RAW),
    "nrrd, notes": nrrd("sizes:=1 2", "data file:=x", "# a comment"),
    "meta, big": meta("BinaryDataByteOrderMSB = True", body=BIG),
    "meta, big elements": meta("ElementByteOrderMSB = True", body=BIG),
    "meta, zlib": meta("CompressedData = True", body=zlib.compress(RAW)),
    "meta, text": meta("BinaryData = False", body=TEXT),
    "meta, last bytes": meta("HeaderSize = -1", body=b"abcde" + RAW),
}


@pytest.mark.parametrize("name", ENCODED)
def test_encodings_with_no_geometry(name):
    header, voxels = read(ENCODED[name])
    assert np.array_equal(voxels, VOLUME)
    assert header.planes == header.positions == header.spacing == ()


@pytest.mark.parametrize(
    ("space", "signs"),
    [
        ("space: RAS", (1, 1, 1)),
        ("space: left-anterior-superior", (-1, 1, 1)),
        ("space: LPS", (-1, -1, 1)),
        ("space dimension: 3", (-1, -1, 1)),
        ('space: right-anterior-superior\nspace units: "cm" "cm" "cm"', (10, 10, 10)),
    ],
)
def test_nrrd_spaces(space, signs):
    steps = " ".join(f"({x},{y},{z})" for x, y, z in (TURN * STEPS).T)
    header, _ = read(nrrd(space, f"space directions: {steps}", "space origin: (10,-20,30)"))
    assert np.allclose(header.planes, planes(signs))


STEPPED, AT = "(1,0,0) (0,0,2) (0,-3,0)", "(10,-20,30)"
SPELT = [
    *(
        nrrd(f"space: {space}", f"space directions: {STEPPED}", f"space origin: {AT}")
        for space in (
            "right anterior superior", "RightAnteriorSuperior", "Left Anterior Superior",
            "leftposteriorsuperior", "scanner-xyz", "3D-right-handed",
        )
    ),
    nrrd("space: ras", f"spacedirections: {STEPPED}", f"spaceorigin: {AT}"),
    nrrd("Space: RAS", f"Space Directions: {STEPPED}", f"SPACE ORIGIN: {AT}", endian="BIG"),
    nrrd("space: RAS", "space directions: ( 1, 0, 0 )  (0, 2, 0) (0,0,3)"),
    nrrd("space: RAS", f"space directions: {STEPPED}", "space origin: (nan,nan,nan)"),
    nrrd("space: RAS", f"space origin: {AT}"),
    nrrd("spacings: 1 2 nan"),
    nrrd("spacings: 1 2 3", "axismins: 5 6 7"),
    nrrd("spacings: 1 2 3", "axis mins: 5 6 7", "centers: node cell node"),
    meta("ElementSpacing: 1 2 3", "Offset: 4 5 6", "TransformMatrix: 0 1 0 1 0 0 0 0 -1"),
    meta("ElementSpacing := 1 2 3 4", "ImagePosition = 4 5 6"),
    meta("BinaryDataByteOrderMSB: True", "ElementSpacing = 1 2 3"),
    meta("ElementSpacing = 1 2 3", "Offset = 4 5 6").replace(b" = ", b": "),
]  # fmt: skip


@pytest.mark.parametrize("file", SPELT, ids=range(len(SPELT)))
def test_every_spelling_is_read_as_by_itk(data, file):
    (path := data / ("a.nrrd" if file.startswith(b"NRRD") else "a.mha")).write_bytes(file)
    image, (header, voxels) = SimpleITK.ReadImage(path), read(file)
    assert np.array_equal(voxels, SimpleITK.GetArrayFromImage(image))
    assert np.allclose(header.spacing, image.GetSpacing()[::-1])
    if header.planes or any(image.GetOrigin()):
        at = [1, 3, 4] @ np.reshape(header.planes[2], (3, 3))
        assert np.allclose(at * [-1, -1, 1], image.TransformIndexToPhysicalPoint((4, 3, 2)))


def test_a_detached_header_with_colons(data):
    (data / "a.mhd").write_bytes(meta(file="a.raw", body=b"").replace(b" = ", b": "))
    (data / "a.raw").write_bytes(RAW)
    assert np.array_equal(read(read_whole(locate(data / "a.mhd")))[1], VOLUME)


def test_metaimage_intensities():
    lines = "ElementToIntensityFunctionSlope = 0.5", "ElementToIntensityFunctionOffset = -3"
    assert np.array_equal(read(meta(*lines))[1], VOLUME / 2 - 3)


@pytest.mark.parametrize("file", [nrrd("spacings: .5 .75 3"), meta("ElementSpacing = .5 .75 3")])
def test_a_spacing_alone_places_nothing(file):
    header, _ = read(file)
    assert (header.planes, header.spacing) == ((), (3, 0.75, 0.5))


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
def test_flat_files(data, extension):
    header, voxels = read(written(data / f"a.{extension}", VOLUME[0]))
    assert np.array_equal(voxels, VOLUME[:1])
    assert np.allclose(header.planes, [[0, 0, 0, 0, -1, 0, -1, 0, 0]])
    written(data / "colour" / f"a.{extension}", noise(5, 6, 3), vector=True)
    pack = build_folder(data / "colour", data.parent / "p")
    assert np.array_equal(pack[0]["image"], noise(5, 6, 3))


DAMAGED = {
    "bytes of voxels": [nrrd()[:-1], meta()[:-1], nrrd(sizes="6 5 2"), meta(body=b"")],
    "end early": [ENCODED["meta, zlib"][:-3], ENCODED["nrrd, bzip2"][:-9]],
    "more voxels": [nrrd(encoding="gzip", body=gzip.compress(bytes(10**6)))],
    "data check": [ENCODED["meta, zlib"][:-1] + b"?"],
    "raise limits.pixels": [nrrd(sizes="9000 9000 9000"), meta(sizes="999 999 1 999")],
    "split it first": [nrrd(sizes="3 5 3 2 2"), meta(sizes="3 5 3 2 2")],
    "does not fit its NDims": [meta("Offset = 1 2")],
    "zero or no numbers": [nrrd("space directions: (1,0,0) (1,0,0) (0,0,1)")],
    "has no space": [nrrd("space: LPI", f"space directions: {STEPPED}")],
    "hex encoding": [nrrd(encoding="hex")],
    "beside a header named": [meta(file="a.raw", body=b"")],
}  # fmt: skip


@pytest.mark.parametrize("words", DAMAGED)
def test_damaged_files(words):
    for file in DAMAGED[words]:
        with pytest.raises(Unreadable, match=words):
            read(file)


@pytest.mark.parametrize("extension", ["nrrd", "mha", "nii.gz"])
def test_components_are_channels(data, extension):
    volume = noise(3, 5, 6, 2)
    header, voxels = read(written(data / f"a.{extension}", volume, vector=True))
    assert np.array_equal(voxels, volume)
    assert (header.channels, header.fourth_axis, header.fits_uint8) == (2, True, True)
    assert np.allclose(header.planes, planes(), atol=1e-4)
    with pytest.raises(PackError, match="use the source type: volumes"):
        build_folder(data, data.parent / "p")


@pytest.mark.parametrize("extension", ["nrrd", "mha", "nii"])
def test_times_are_channels(data, extension):
    times = noise(2, 3, 5, 6)
    assert np.array_equal(read(written(data / f"a.{extension}", times))[1], np.stack(times, -1))


def test_layers_of_a_slicer_segmentation():
    layers = noise(3, 5, 6, 2, dtype=np.int16) % 4
    file = nrrd(
        "space: left-posterior-superior", "space directions: none (2,0,0) (0,3,0) (0,0,4)",
        "kinds: list domain domain domain", "space origin: (1,1,1)", "Segment0_Name:=Tumör: core",
        sizes="2 6 5 3", encoding="gzip", body=gzip.compress(layers.tobytes()),
    )  # fmt: skip
    header, voxels = read(file)
    assert np.array_equal(voxels, layers)
    assert header.planes[1] == (-1, -1, 5, 0, -3, 0, -2, 0, 0)


@pytest.mark.parametrize("axis", [0, 3])
def test_the_shorter_end_of_an_array_is_its_channels(axis):
    volume, file = noise(4, 5, 6, 2), io.BytesIO()
    np.save(file, np.moveaxis(volume, 3, axis))
    header, voxels = read(file.getvalue())
    assert header.fourth_axis
    assert np.array_equal(voxels, volume)


@pytest.mark.parametrize(
    ("options", "said", "spacing"),
    [
        ({"imagej": True, "resolution": (4, 2)}, {"spacing": 3, "unit": "um"}, (3e-3, 5e-4, 25e-5)),
        ({"imagej": True, "resolution": (4, 2)}, {"spacing": 3}, ()),
        (
            {"ome": True},
            {"PhysicalSizeX": 1, "PhysicalSizeY": 2, "PhysicalSizeZ": 3, "PhysicalSizeZUnit": "mm"},
            (3, 2e-3, 1e-3),
        ),
        ({"ome": True}, {"PhysicalSizeX": 1, "PhysicalSizeY": 2}, ()),
    ],
)
def test_a_tiff_stack_has_channels_and_spacing(data, options, said, spacing):
    stack = noise(3, 2, 5, 6)
    tifffile.imwrite(data / "a.tif", stack, metadata={"axes": "ZCYX", **said}, **options)
    header, voxels = read((data / "a.tif").read_bytes())
    assert header.fourth_axis
    assert header.spacing == pytest.approx(spacing)
    assert np.array_equal(voxels, np.moveaxis(stack, 1, 3))
    assert np.array_equal(build_folder(data, data.parent / "p")[1]["image"], voxels[1])


@pytest.mark.parametrize(("value", "fits"), [(255, True), (256, False), (-1, False), (0.5, False)])
def test_what_fits_uint8(value, fits):
    volume = np.zeros((4, 5, 3), np.float32)
    volume[1, 2, 2] = value
    assert read(nibabel.Nifti1Image(volume, np.eye(4)).to_bytes())[0].fits_uint8 == fits


@pytest.mark.parametrize("extension", ["nrrd", "mha", "nii.gz"])
def test_probing_holds_one_volume(data, extension):
    volume = np.zeros((64, 512, 512), np.int16)
    file = written(data / f"a.{extension}", volume, compress=True)
    formats.module_of(file)
    tracemalloc.start()
    formats.probe(file, 10**8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * volume.nbytes


def test_detached_pairs_in_an_archive(data):
    written(data / "ct/a.mhd", compress=True)
    written(data / "seg/a.nhdr", (VOLUME > 9000).astype(np.uint8))
    archive = shutil.make_archive(data.parent / "all", "zip", data)
    members, fields = {"ct": "ct", "seg": "seg"}, {"seg": {"kind": "mask"}}
    pack = build_pairs(archive, data.parent / "p", members, fields=fields)
    assert np.array_equal([sample["ct"][..., 0] for sample in pack], VOLUME)
    assert np.array_equal([sample["seg"] for sample in pack], VOLUME > 9000)
    assert not [each for each in pack.findings if each.code.startswith(("file_", "pair_"))]


def test_a_changed_data_file_is_seen(data, monkeypatch):
    monkeypatch.setattr(probing, "_SETTLED_NS", -(10**9))
    (data / "a.mhd").write_bytes(meta(file="a.raw", body=b""))
    for first in (8, 2):  # bytes that a DICOM file may start with
        volume = np.r_[first, 16, VOLUME.ravel()[2:]].astype("<i2").reshape(VOLUME.shape)
        (data / "new").write_bytes(volume.tobytes())
        (data / "new").replace(data / "a.raw")
        assert np.array_equal(build_folder(data, data.parent / "p")[0]["image"][..., 0], volume[0])


def test_a_header_names_only_files_in_its_folder(data):
    (outside := data.parent / "out.raw").write_bytes(RAW)
    refusals = dict.fromkeys([outside, "../out.raw", "x\\..\\..\\out.raw"], "outside its folder")
    refusals |= {"LIST": "list of files", "a%02d.raw 1 3 1": "list of files", "b.raw": "cannot be"}
    for name, words in refusals.items():
        (data / "a.mhd").write_bytes(meta(file=name, body=b""))
        (data / "b.nhdr").write_bytes(nrrd(f"data file: {name}", body=b""))
        with pytest.raises(PackError, match=f"a.mhd: .*{words}.*\n.*b.nhdr: .*{words}"):
            build_folder(data, data.parent / "p")


def test_without_the_extra(data, monkeypatch):
    for module in ("nrrd", "metaimage"):
        monkeypatch.delitem(sys.modules, f"packer.formats.{module}", raising=False)
    for library in ("nrrd", "SimpleITK"):
        monkeypatch.setitem(sys.modules, library, None)
    (data / "a.nrrd").write_bytes(nrrd())
    (data / "b.mhd").write_bytes(meta(file="gone.raw", body=b""))
    with pytest.raises(PackError, match=r'a.nrrd: reading NRRD needs .* pip install "\.\[volumes'):
        build_folder(data, data.parent / "p")
    save(data / "c.png", noise(5, 6))
    assert found(build_folder(data, data.parent / "p")) == {"file_unread": 2}


def test_real_scans_against_itk(corpus):
    paths = [*corpus.glob("volumes/*/*.nrrd"), *corpus.glob("volumes/*/*.mha")]
    assert len(paths) >= 8
    for path in paths:
        image, data = SimpleITK.ReadImage(path), path.read_bytes()
        header, frames = formats.probe(data, 10**8), formats.decode(data, DecodeRequest(), print)
        assert np.array_equal(
            frames(header.frames // 2), SimpleITK.GetArrayFromImage(image)[header.frames // 2]
        )
        at = [1, 3, 4] @ np.reshape(header.planes[2], (3, 3))
        assert np.allclose(at * [-1, -1, 1], image.TransformIndexToPhysicalPoint((4, 3, 2)))
