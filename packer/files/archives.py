"""Reads the directory of a zip or a tar, and says what to do with any other archive."""

import os
import re
import shlex
import stat
import struct
import subprocess
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, Literal

import msgspec

from packer.errors import DamagedArchive
from packer.files.compression import compressor_of
from packer.files.index import Index, broken_link, tidy
from packer.files.members import ZIP_METHODS, ArchiveEntry
from reader.errors import PackError

# The name says that a file is an archive, and the content says of which kind.
COMPRESSED_TAR_EXTENSIONS = (
    ".tgz", ".tar.gz", ".tbz2", ".tbz", ".tar.bz2", ".txz", ".tar.xz", ".tzst", ".tar.zst",
)  # fmt: skip
TAR_EXTENSIONS = (".tar", *COMPRESSED_TAR_EXTENSIONS)
ARCHIVE_EXTENSIONS = (".zip", *TAR_EXTENSIONS, ".7z", ".rar")
_OTHER_ARCHIVES = {b"7z\xbc\xaf\x27\x1c": ("7z", "7z x"), b"Rar!\x1a\x07": ("rar", "unrar x")}
_METHOD_NAMES = {9: "deflate64", 93: "zstd", 95: "xz", 98: "PPMd"}
_ENCRYPTED, _UTF8 = 0x1, 0x800  # a zip member's flags
_UNICODE_PATH = 0x7075  # an extra field: a version, the plain name's CRC, and the name in UTF-8
_ZIP_ERRORS = (
    zipfile.BadZipFile, NotImplementedError, ValueError, EOFError, struct.error, zlib.error,
)  # fmt: skip
# In Shift-JIS, GBK and Big5, a character's second byte may be that of a backslash.
_SECOND_BYTE = re.compile(r"(?<=[^\x00-\x7f])\\")
_LONGEST_LINK = 4096
_END_BLOCK = bytes(tarfile.BLOCKSIZE)
_Kind = Literal["file", "folder", "symlink", "hardlink"]
_TAR_KINDS: dict[bytes, _Kind] = {
    tarfile.DIRTYPE: "folder",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}


class TarHeader(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What a tar says of one member. Names are bytes, since they need not be UTF-8."""

    kind: _Kind
    name: bytes
    target: bytes  # of a link
    offset: int
    size: int
    pieces: tuple[tuple[int, int], ...] | None


def quoted(path: str) -> str:
    """For a command that the user is to run."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(path)


def is_compressed(stream: BinaryIO) -> bool:
    start = stream.read(tarfile.BLOCKSIZE)
    return bool(compressor_of(start)) and not _starts_a_tar(start)


def read_index(stream: BinaryIO, path: str) -> Index:
    """Raises `PackError` unless it is a whole zip or plain tar."""
    start = stream.read(tarfile.BLOCKSIZE)
    stream.seek(0)
    if _starts_a_tar(start):
        return tar_index(tar_headers(stream, path))
    _refuse_other_kinds(start, path)
    try:
        return _zip_index(stream, path)
    except _ZIP_ERRORS as error:
        if start.startswith(b"PK"):
            how = f"is cut short, damaged, or one part of a split zip ({error})"
            raise DamagedArchive(path, how) from None
    if start.startswith(b"version https://git-lfs"):
        raise PackError(f"{path} is a Git LFS pointer; run git lfs pull")
    content = f"it starts with {start[:24]!r}" if start else "it is empty"
    raise DamagedArchive(path, f"is neither a zip nor a tar ({content})")


def _starts_a_tar(block: bytes) -> bool:
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape"))
    return block == _END_BLOCK  # an empty one


def _refuse_other_kinds(start: bytes, path: str) -> None:
    for mark, (kind, command) in _OTHER_ARCHIVES.items():
        if start.startswith(mark):
            raise PackError(
                f"{path} is a {kind} archive, and only zip and tar are read; "
                f"unpack it with `{command} {quoted(path)}`"
            )


def tar_index(headers: Iterable[TarHeader]) -> Index:
    index = Index()
    for header in headers:
        name = tidy(_in_tar(header.name))
        if header.kind == "file":
            index.add_file(ArchiveEntry(name, header.offset, header.size, pieces=header.pieces))
        elif header.kind == "folder":
            index.add_folder(name)
        elif header.kind == "symlink":
            index.add_link(name, _in_tar(header.target))
        else:
            target = _in_tar(header.target)
            entry = index.file(tidy(target)) or broken_link(name, target)
            index.add_file(msgspec.structs.replace(entry, name=name))
    return index


def _in_tar(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return _SECOND_BYTE.sub("%5C", name.decode(errors="surrogateescape"))


def tar_headers(stream: BinaryIO, path: str) -> Iterator[TarHeader]:
    """Devices and pipes are left out."""
    if not _starts_a_tar(start := stream.read(tarfile.BLOCKSIZE)):
        if compressor_of(start):  # a web server may do that
            raise PackError(f"{path} is compressed twice; decompress it once, and name the result")
        raise DamagedArchive(path, f"holds no tar (unpacked, it starts with {start[:24]!r})")
    stream.seek(0)
    for info in _tar_infos(stream, path):
        if kind := "file" if info.isreg() else _TAR_KINDS.get(info.type):
            name, target = (s.encode(errors="surrogateescape") for s in (info.name, info.linkname))
            sparse: list[tuple[int, int]] | None = info.sparse  # type: ignore[assignment]
            pieces = None if sparse is None else tuple(piece for piece in sparse if piece[1])
            yield TarHeader(kind, name, target, info.offset_data, info.size, pieces)


def _tar_infos(stream: BinaryIO, path: str) -> Iterator[tarfile.TarInfo]:
    """tarfile takes a missing or damaged header for the end, so the end's own block is checked."""
    where = "its first member"
    with (
        suppress(tarfile.TarError, ValueError, OverflowError, IndexError),
        tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar,
    ):
        while True:
            while (info := tar.next()) and info.size >= 0:
                tar.members.clear()  # type: ignore[attr-defined]
                where = info.name
                yield info
            stream.seek(tar.offset)
            if info or stream.read(tarfile.BLOCKSIZE) != _END_BLOCK:
                break
            if _starts_a_tar(_block_after_zeros(stream)):  # tars that were joined with cat
                tar.offset = stream.tell() - tarfile.BLOCKSIZE
            elif len(stream.read(tarfile.RECORDSIZE)) < tarfile.RECORDSIZE:
                return  # some programs fill the last record with whatever they hold
            else:
                break
    raise DamagedArchive(path, f"is cut short or damaged, in or after {where}")


def _block_after_zeros(stream: BinaryIO) -> bytes:
    zeros = _END_BLOCK * 128
    while (run := stream.read(len(zeros))) == zeros:
        pass
    stream.seek(-len(run), os.SEEK_CUR)
    while (block := stream.read(tarfile.BLOCKSIZE)) == _END_BLOCK:
        pass
    return block


def _zip_index(stream: BinaryIO, path: str) -> Index:
    index = Index()
    with zipfile.ZipFile(stream) as archive:
        slashes = any("/" in info.orig_filename for info in archive.infolist())
        for info in archive.infolist():
            written = _utf8_name(info) or _legacy_name(info.orig_filename, slashes, path)
            entry = ArchiveEntry(
                tidy(written),
                info.header_offset,
                info.file_size,
                info.compress_size,
                info.CRC,
                info.compress_type,
                problem=_zip_problem(info, path),
            )
            bounded = entry.method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # in zipfile
            is_link = stat.S_ISLNK(info.external_attr >> 16) and bounded
            if written.endswith(("/", "\\")):
                index.add_folder(entry.name)
            elif is_link and not entry.problem:
                with archive.open(info) as link:
                    target = link.read(_LONGEST_LINK)
                index.add_link(entry.name, target.decode(errors="surrogateescape"))
            else:
                index.add_file(entry)
    return index


def _utf8_name(info: zipfile.ZipInfo) -> str | None:
    """Without the flag, a name is in CP437 by the standard, and in UTF-8 on macOS and Linux."""
    if info.flag_bits & _UTF8:
        return info.orig_filename
    plain, extra = info.orig_filename.encode("cp437"), info.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == struct.pack("<I", zlib.crc32(plain)):
            plain = extra[9 : 4 + length] or plain
        extra = extra[4 + length :]
    with suppress(UnicodeDecodeError):
        return plain.decode()
    return None


def _legacy_name(name: str, slashes: bool, path: str) -> str:
    """`slashes` says that the archive parts its folders with /, and so not with backslashes."""
    if not slashes and _SECOND_BYTE.search(name):
        raise PackError(
            f"{path} has names that are not UTF-8, and in {name!r} a backslash may end a folder or "
            "be half of a Shift-JIS, GBK or Big5 character; unpack it with its encoding, as in "
            f"`unzip -O cp932 {quoted(path)}`"
        )
    return _SECOND_BYTE.sub("%5C", name)


def _zip_problem(info: zipfile.ZipInfo, path: str) -> str:
    if info.flag_bits & _ENCRYPTED:
        return f"is encrypted; unpack the archive with `7z x {quoted(path)}` and its password"
    if info.compress_type not in ZIP_METHODS:
        method = _METHOD_NAMES.get(info.compress_type, f"method {info.compress_type}")
        return (
            f"is compressed with {method}, which is not read; "
            f"unpack the archive with `7z x {quoted(path)}`"
        )
    if not 0 <= info.header_offset < 2**62 or (info.CRC and not info.file_size):
        return "is damaged (its place or its size is wrong); get the archive again"
    return ""
