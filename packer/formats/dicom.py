"""DICOM, through pydicom: Hounsfield units, padding, and where each slice lies."""

import importlib.util
import io
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash

from packer.errors import NotAPicture, Unreadable
from packer.findings import Note
from packer.formats import dicom_codecs
from packer.formats.interface import BY_VALUES, DecodeRequest, Frames, Header
from reader.errors import missing_extra

try:
    import pydicom
    import pydicom.pixels
except ImportError:
    raise missing_extra("reading DICOM", "ct") from None

_PLUGIN = "packer"


def _open(data: bytes) -> Any:
    marked = data[128:132] == b"DICM"
    try:
        file = pydicom.dcmread(io.BytesIO(data), force=True)
        pictured = "Rows" in file
    except Exception:
        if marked:
            raise
        pictured = False
    if not pictured:
        if not marked:
            raise NotAPicture("it is not a picture in a known format")
        kind = file.file_meta.get("MediaStorageSOPClassUID")
        if kind is None or "Image Storage" in kind.name:
            raise ValueError("it ends before its pixels")
        raise NotAPicture("it is a DICOM directory or report, with no picture", known=True)
    if "TransferSyntaxUID" not in file.file_meta:
        implicit, uids = file.original_encoding[0], pydicom.uid
        syntax = uids.ImplicitVRLittleEndian if implicit else uids.ExplicitVRLittleEndian
        file.file_meta.TransferSyntaxUID = syntax
    return file


def _plugin(file: Any) -> str:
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


def _value(file: Any, frame: int, group: str, key: str) -> Any:
    """An attribute of a frame. Enhanced CT keeps it in a per-frame or a shared functional group."""
    own = list(file.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1])
    for holder in own + list(file.get("SharedFunctionalGroupsSequence", [])):
        for item in holder.get(group, []):
            if item.get(key) is not None:
                return item.get(key)
    return file.get(key)


def _rescale(file: Any, frame: int) -> tuple[float, float]:
    keys = "RescaleSlope", "RescaleIntercept"
    slope, intercept = (_value(file, frame, "PixelValueTransformationSequence", k) for k in keys)
    return float(slope or 1), float(intercept or 0)


def _position(file: Any, frame: int) -> float | None:
    """Millimetres along the slice's normal."""
    origin = _value(file, frame, "PlanePositionSequence", "ImagePositionPatient")
    axes = _value(file, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
    if not origin or not axes:
        return None
    return float(np.cross(*np.array(axes, float).reshape(2, 3)) @ np.array(origin, float))


def _plane(file: Any, frame: int) -> tuple[float, ...]:
    """See `Header.planes`. PixelSpacing gives the rows' distance first, and DICOM is in LPS."""
    origin = _value(file, frame, "PlanePositionSequence", "ImagePositionPatient")
    axes = _value(file, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = _value(file, frame, "PixelMeasuresSequence", "PixelSpacing")
    if not origin or not axes or np.size(spacing) != 2:
        return ()
    across, down = np.array(axes, float).reshape(2, 3)
    plane = np.array([origin, down * float(spacing[0]), across * float(spacing[1])], float)
    return tuple((plane * (-1, -1, 1)).ravel().tolist())


def _is_picture(file: Any) -> bool:
    """Colour or plain 8-bit data, as from ultrasound, and not a measurement."""
    colour = file.get("SamplesPerPixel", 1) > 1 or "PALETTE" in file.PhotometricInterpretation
    plain = file.BitsAllocated == 8 and not file.get("PixelRepresentation")
    return colour or (plain and _rescale(file, 0) == (1, 0) and file.get("Modality") != "CT")


def probe(data: bytes) -> Header:
    file = _open(data)
    _plugin(file)
    count = int(file.get("NumberOfFrames") or 1)
    if count > len(data):
        raise ValueError(f"it claims {count} frames")
    positions = [_position(file, frame) for frame in range(count)]
    planes = tuple(_plane(file, frame) for frame in range(count))
    photometric, measured = file.PhotometricInterpretation, not _is_picture(file)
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
        series=xxhash.xxh3_64_hexdigest(str(file.get("SeriesInstanceUID")).encode()),
        instance=int(file.get("InstanceNumber") or 0),
        localizer="LOCALIZER" in (file.get("ImageType") or ()),
    )


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    file = _open(data)
    plugin = _plugin(file)
    if file.PhotometricInterpretation == "MONOCHROME1":
        note("monochrome1")

    def frame(number: int) -> np.ndarray:
        stored = pydicom.pixels.pixel_array(file, index=number, decoding_plugin=plugin)
        if "PALETTE" in file.PhotometricInterpretation and not request.indices:
            return pydicom.pixels.apply_color_lut(stored, file)
        if _is_picture(file):
            return stored.astype(stored.dtype.newbyteorder("="))
        if file.get("ModalityLUTSequence"):
            values = pydicom.pixels.apply_modality_lut(stored, file).astype(np.float64)
        else:
            slope, intercept = _rescale(file, number)
            values = stored.astype(np.float64) * slope + intercept
        if request.padding is not None and (ends := _padding(file)):
            values[(stored >= min(ends)) & (stored <= max(ends))] = request.padding
        return values

    return frame


def _padding(file: Any) -> list[int]:
    """The ends of the padding range. Scanners often write a signed value as an unsigned one."""
    ends = [file.get(key) for key in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = [int.from_bytes(e, "little") if isinstance(e, bytes) else e for e in ends]
    signed = file.get("PixelRepresentation") == 1
    return [e - 65536 if signed and e >= 32768 else e for e in ends if e is not None]
