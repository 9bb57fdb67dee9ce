"""NRRD and MetaImage headers whose voxels are in a second file.

A format is given both as one run of bytes, so it never opens a file that a header names.
"""

import os
import re

from packer import formats
from packer.errors import Unreadable
from packer.files.locators import Locator, locate, read_bytes

_EXTENSIONS = (".mhd", ".nhdr")
_MOST_BYTES = 1 << 24  # of a header
_NAMED = {
    "nrrd": re.compile(rb"(?im)^data ?file:(?!=)(.*)"),
    "metaimage": re.compile(rb"(?m)^[ \t]*ElementDataFile[ \t]*[=:]+(.*)"),
}
_ENDS = {"nrrd": re.compile(rb"\n\r?\n"), "metaimage": _NAMED["metaimage"]}


def split(data: bytes) -> tuple[bytes, str, memoryview]:
    """The header's text, the name of its data file if it has one, and the bytes that follow."""
    format = formats.identify(data)
    found = _ENDS[format].search(data, 0, _MOST_BYTES)
    end = found.end() + (format == "metaimage") if found else min(len(data), _MOST_BYTES)
    named = _NAMED[format].search(data, 0, end)
    name = os.fsdecode(named[1].strip()) if named else ""
    local = format == "metaimage" and name in ("LOCAL", "Local", "local")
    return data[:end], "" if local else name, memoryview(data)[end:]


def body_of(data: bytes) -> memoryview:
    _, name, body = split(data)
    if name and not body:
        raise Unreadable(
            f"its voxels are in {name!r}, which must lie beside a header named .mhd or .nhdr "
            "and not be empty"
        )
    return body


def data_file(file: Locator) -> Locator | None:
    """The file that holds this one's voxels. It is in the header's folder or below it."""
    if not file.location.lower().endswith(_EXTENSIONS):
        return None
    with file.open() as stream:
        start = stream.read(_MOST_BYTES)
    if formats.identify(start) not in _NAMED:
        return None
    formats.module_of(start)  # a missing extra is said before all else
    if not (name := split(start)[1]):
        return None
    if re.match(r"LIST(\s|$)|.*%\d*d", name):
        raise Unreadable("its voxels are in a list of files; save it as one .nrrd or .mha")
    parts = re.split(r"[/\\]", name)
    if not parts[0] or ".." in parts or ":" in name or "\0" in name:
        raise Unreadable(
            f"it names the data file {name!r}, outside its folder; "
            "put that beside it, and write only its name in the header"
        )
    found = locate(os.path.dirname(file.location), *(part for part in parts if part != "."))
    try:
        found.signature()
    except Unreadable as error:
        raise Unreadable(f"its data file {name!r} cannot be read ({error})") from None
    return found


def joined(header: Locator, voxels: Locator) -> bytes:
    start = read_bytes(header)
    ending = b"\n\n" if formats.identify(start) == "nrrd" else b"\n"
    return split(start)[0].rstrip(b"\r\n") + ending + read_bytes(voxels)


def read_whole(file: Locator) -> bytes:
    """What `formats.probe` and `formats.decode` take."""
    voxels = data_file(file)
    return joined(file, voxels) if voxels else read_bytes(file)
