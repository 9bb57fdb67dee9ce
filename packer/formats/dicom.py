"""DICOM, through pydicom: its pixels, and where each slice lies."""

import importlib.util
import io
from contextlib import suppress

import numpy as np

from packer.errors import NotAPicture, Unreadable
from packer.findings import Note
from packer.formats import dicom_codecs, dicom_values, segments
from packer.formats.dicom_values import attribute
from packer.formats.interface import BY_VALUES, DecodeRequest, Frames, Header, Segmentation
from reader.errors import missing_extra

try:
    import pydicom
    import pydicom.pixels
    from pydicom import Dataset

    from packer.formats import dicom_segments
except ImportError:
    raise missing_extra("reading DICOM", "ct") from None

_PLUGIN = "packer"
_DEFERRED = 1 << 16  # bytes from which a segmentation's pixels are not copied out of its file
# pydicom or the decoder turns these kinds of YBR into RGB.
_UNDERSTOOD = (
    "MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB",
    "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT",
)  # fmt: skip


def _open(data: bytes) -> Dataset:
    marked = data[128:132] == b"DICM"
    try:
        defer = _DEFERRED if segments.is_marked(data) else None
        file = pydicom.dcmread(io.BytesIO(data), defer, force=True)
        pictured = "Rows" in file
    except Exception:
        if marked:
            raise
        pictured = False
    if not pictured:
        if not marked:
            raise NotAPicture("it is not a picture in a known format")
        kind = file.file_meta.get("MediaStorageSOPClassUID")
        if kind is None or "Image Storage" in kind.name or segments.is_marked(data):
            raise ValueError("it ends before its pixels")
        raise NotAPicture("it is a DICOM directory or report, with no picture", known=True)
    if "TransferSyntaxUID" not in file.file_meta:
        implicit, uids = file.original_encoding[0], pydicom.uid
        syntax = uids.ImplicitVRLittleEndian if implicit else uids.ExplicitVRLittleEndian
        file.file_meta.TransferSyntaxUID = syntax
    return file


def _plugin(file: Dataset) -> str:
    """The decoder to ask pydicom for; the empty name leaves the choice to it."""
    syntax = file.file_meta.TransferSyntaxUID
    try:
        decoder = pydicom.pixels.get_decoder(syntax)
    except NotImplementedError:
        retired = "retired " if syntax.is_transfer_syntax and syntax.is_retired else ""
        raise Unreadable(
            f"no decoder reads its {retired}transfer syntax, {syntax.name} ({syntax}); "
            "convert it, for example with dcmdjpeg"
        ) from None
    if syntax not in dicom_codecs.DECODER_DEPENDENCIES or file.get("SamplesPerPixel", 1) != 1:
        return ""
    if not importlib.util.find_spec("imagecodecs"):
        if decoder.is_available and (
            syntax not in dicom_codecs.JPEG_12_BIT or file.BitsStored <= 8
        ):
            return ""
        raise missing_extra(f"DICOM in {syntax.name}", "dicom-codecs")
    with suppress(ValueError):  # it is there already
        decoder.add_plugin(_PLUGIN, (dicom_codecs.__name__, "decode_frame"))
    return _PLUGIN


def _origin(file: Dataset, frame: int) -> tuple[np.ndarray, np.ndarray] | None:
    """A frame's first pixel, and its directions across and down, in LPS."""
    origin = attribute(file, frame, "PlanePositionSequence", "ImagePositionPatient")
    axes = attribute(file, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
    if not origin or not axes:
        return None
    directions = np.array(axes, float).reshape(2, 3)
    offsets = np.array(file.get("GridFrameOffsetVector") or 0, float, ndmin=1)  # of a dose grid
    shift = offsets[frame] - offsets[0] if frame < len(offsets) else 0
    return np.array(origin, float) + (shift * np.cross(*directions) if shift else 0), directions


def _position(file: Dataset, frame: int) -> float | None:
    """Millimetres along the slice's normal."""
    placed = _origin(file, frame)
    return float(np.cross(*placed[1]) @ placed[0]) if placed else None


def _plane(file: Dataset, frame: int) -> tuple[float, ...]:
    """See `Header.planes`. PixelSpacing gives the rows' distance first."""
    placed = _origin(file, frame)
    spacing = attribute(file, frame, "PixelMeasuresSequence", "PixelSpacing")
    if not placed or np.size(spacing) != 2:
        return ()
    origin, (across, down) = placed
    plane = np.array([origin, down * float(spacing[0]), across * float(spacing[1])])
    return tuple((plane * (-1, -1, 1)).ravel().tolist())


def _is_picture(file: Dataset) -> bool:
    """Colour or plain 8-bit data, as from ultrasound, and not a measurement."""
    colour = file.get("SamplesPerPixel", 1) > 1 or "PALETTE" in file.PhotometricInterpretation
    plain = file.BitsAllocated == 8 and not file.get("PixelRepresentation")
    scaled = dicom_values.line(file, 0) != (1, 0) or file.get("ModalityLUTSequence")
    return colour or (plain and not scaled and file.get("Modality") != "CT")


def probe(data: bytes) -> Header:
    file = _open(data)
    _plugin(file)
    count = int(file.get("NumberOfFrames") or 1)
    if count > len(data):
        raise ValueError(f"it claims {count} frames")
    planes = tuple(_plane(file, frame) for frame in range(count))
    if dicom_segments.is_one(file):
        return dicom_segments.probe(file, planes)
    positions = [_position(file, frame) for frame in range(count)]
    photometric, measured = file.PhotometricInterpretation, not _is_picture(file)
    if photometric not in _UNDERSTOOD:
        raise Unreadable(f"it holds {photometric}, which packer cannot interpret; save it as RGB")
    palette = "PALETTE" in photometric
    bits = file.RedPaletteColorLookupTableDescriptor[2] if palette else file.BitsAllocated
    display = "ct" if file.get("Modality") == "CT" else "plain"
    return Header(
        "dicom",
        (file.Rows, file.Columns),
        3 if palette else file.get("SamplesPerPixel", 1),
        BY_VALUES if measured else f"uint{bits}",
        frames=count,
        measured=measured,
        display="inverted" if photometric == "MONOCHROME1" else display,
        positions=() if None in positions else tuple(p or 0.0 for p in positions),
        planes=planes if all(planes) else (),
        series=dicom_values.series_hash(file.get("SeriesInstanceUID")),
        instance=int(file.get("InstanceNumber") or 0),
        localizer="LOCALIZER" in (file.get("ImageType") or ()),
        lossy=file.file_meta.TransferSyntaxUID in dicom_codecs.LOSSY,
        padded=measured and not dicom_values.is_ct(file) and bool(dicom_values.padding(file)),
        doubts=tuple(dicom_values.doubts(file, count)),
        ends=dicom_values.ends(file),
    )


def layers(data: bytes, found: Segmentation) -> segments.Layers:
    file = _open(data)
    return dicom_segments.layers(file, data, _plugin(file), found)


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    file = _open(data)
    plugin = _plugin(file)
    if dicom_segments.is_one(file):
        return dicom_segments.frames(file, data, plugin, probe(data))
    if file.PhotometricInterpretation == "MONOCHROME1":
        note("monochrome1")
    replaced = dicom_values.is_ct(file) or not request.ct_only

    def frame(number: int) -> np.ndarray:
        stored = pydicom.pixels.pixel_array(file, index=number, decoding_plugin=plugin)
        if "PALETTE" in file.PhotometricInterpretation and not request.indices:
            return pydicom.pixels.apply_color_lut(stored, file)
        if _is_picture(file):
            return stored.astype(stored.dtype.newbyteorder("="))
        if file.get("ModalityLUTSequence"):
            values = pydicom.pixels.apply_modality_lut(stored, file).astype(np.float64)
        else:
            slope, intercept = dicom_values.line(file, number)
            values = stored.astype(np.float64) * slope + intercept
        if request.padding is not None and replaced and (ends := dicom_values.padding(file)):
            values[(stored >= min(ends)) & (stored <= max(ends))] = request.padding
        return values

    return frame
