"""Members of zips and tars, as the standard library and other programs write them."""

import io
import os
import pickle
import shutil
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import noise, not_on_windows

from packer.errors import NotAPicture, Unreadable
from packer.files import tree
from packer.files.locators import locate, read_bytes, reading_archives
from packer.sources.paths.listing import walk
from reader import PackError

METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
DATA = noise(300_000).tobytes() + bytes(600_000)
# Where a field lies in an entry of a zip's central directory, by PKWARE's APPNOTE 4.3.12.
FLAGS, METHOD, CRC, SIZE = (8, "<H"), (10, "<H"), (16, "<I"), (24, "<I")


def zipped(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def tarred(path, members, **options):
    """`members` are (name, bytes), or (name, type of link, target)."""
    with tarfile.open(path, "w", **options) as archive:
        for name, *rest in members:
            info, data = tarfile.TarInfo(name), b""
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                data, info.size = rest[0], len(rest[0])
            archive.addfile(info, io.BytesIO(data))
    return path


def with_field(path, field, value):
    data = bytearray(path.read_bytes())
    struct.pack_into(field[1], data, data.rindex(b"PK\1\2") + field[0], value)
    path.write_bytes(data)
    return path


def contents(root):
    return {name: read_bytes(locate(root, name)) for name in walk(root)}


@pytest.mark.parametrize("method", [*METHODS, "tar"])
def test_a_member_is_read_sought_and_viewed(tmp_path, method):
    members = {"empty": b"", "d/a": DATA, "z": b"z"}
    if method == "tar":
        path = tarred(tmp_path / "a.TAR", members.items())
    else:
        path = zipped(tmp_path / "a.ZIP", members, method)
    assert contents(path) == members
    file = pickle.loads(pickle.dumps(locate(path / "d/a")))
    assert {file} == {locate(path, "d", "a")}
    assert len(pickle.dumps(file)) < 2 * len(str(path)) + 300
    assert Path(file.location) == path / "d/a"
    assert file.signature().size == len(DATA)
    assert file.view() == DATA
    with file.open() as stream:
        assert stream.seek(-4, os.SEEK_END) == len(DATA) - 4
        assert stream.read(9) == DATA[-4:]
        for place in (270_000, 5, 262_140):
            stream.seek(place)
            assert stream.read(20_000) == DATA[place : place + 20_000]


@pytest.mark.parametrize("method", METHODS[:2])
def test_pyarrow_reads_a_member(tmp_path, method):
    table = pa.table({"n": range(5000)})
    pq.write_table(table, tmp_path / "t", row_group_size=1000)
    path = zipped(tmp_path / "a.zip", {"t.parquet": (tmp_path / "t").read_bytes()}, method)
    with locate(path, "t.parquet").open() as stream:
        assert pq.ParquetFile(stream).read_row_group(3) == table[3000:4000]


def test_an_archive_is_a_file_and_a_folder(tmp_path):
    path = zipped(tmp_path / "a.zip", {"d/e/f": b"1", "empty/": b"", "g": b"2"})
    (tmp_path / "plain.zip").mkdir()
    (tmp_path / "plain.zip/h").write_bytes(b"3")
    kinds = {"": (1, 1), "d": (0, 1), "empty": (0, 1), "d/e/f": (1, 0), "x": (0, 0), "g/x": (0, 0)}
    assert {n: (tree.is_file(path / n), tree.is_folder(path / n)) for n in kinds} == kinds
    assert sorted(tree.names_in(path)) == ["d", "empty", "g"]
    assert walk(tmp_path) == ["a.zip", "plain.zip/h"]
    assert read_bytes(locate(path, "d/../g")) == b"2"
    assert contents(path / "../plain.zip") == {"h": b"3"}
    with pytest.raises(Unreadable, match="does not exist"):
        locate(path, "x").signature()


def test_names_as_people_write_them(tmp_path):
    long = "n" * 150 + "/" + "m" * 150
    names = {"./a": "a", "/abs/b": "abs/b", "../../c": "c", "w\\d": "w/d", "C:\\e": "e", long: long}
    names |= {"cafe\u0301/f": "caf\xe9/f"}
    members = {name: name.encode() for name in [*names, "__MACOSX/._a", "._a", "w/.DS_Store"]}
    expected = {tidy: name.encode() for name, tidy in names.items()}
    assert contents(zipped(tmp_path / "a.zip", members)) == expected
    for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        path = tarred(tmp_path / f"{form}.tar", members.items(), format=form, encoding="utf-8")
        assert contents(path) == expected


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_a_zip_name_without_the_flag(tmp_path, encoding):
    name = "grün".encode(encoding)
    path = zipped(tmp_path / "a.zip", {"Q" * len(name): b"1"})
    path.write_bytes(path.read_bytes().replace(b"Q" * len(name), name))
    assert contents(path) == {"grün": b"1"}


def legacy_zip(path, names, encoding):
    """zipfile itself writes only ASCII and UTF-8."""
    written = {chr(ord("Q") + n) * len(name.encode(encoding)): name for n, name in enumerate(names)}
    data = zipped(path, dict.fromkeys(written, b"1")).read_bytes()
    for mark, name in written.items():
        data = data.replace(mark.encode(), name.encode(encoding))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("encoding", "folders"),
    [
        ("shift_jis", ["ソファー", "ソックス"]),
        ("gbk", ["癨一", "癨二"]),
        ("big5", ["功夫", "功課"]),
    ],
)
def test_a_backslash_that_is_half_of_a_character(tmp_path, encoding, folders):
    names = [f"{folder}/a.png" for folder in folders]
    assert all(b"\\" in name.encode(encoding) for name in names)
    members = [(name, b"1") for name in names]
    tar = tarred(tmp_path / "a.tar", members, format=tarfile.GNU_FORMAT, encoding=encoding)
    for path in (legacy_zip(tmp_path / "a.zip", names, encoding), tar):
        assert [tree.names_in(path / folder) for folder in tree.names_in(path)] == [["a.png"]] * 2
    with pytest.raises(PackError, match="half of a Shift-JIS, GBK or Big5 character"):
        walk(legacy_zip(tmp_path / "b.zip", [f"{folders[0]}\\a.png"], encoding))


def test_a_zip_name_in_the_unicode_field(tmp_path):
    info, name = zipfile.ZipInfo("_"), "猫".encode()
    info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(b"_")) + name
    assert contents(zipped(tmp_path / "a.zip", {info: b"1"})) == {"猫": b"1"}


def test_zip64(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    path = zipped(tmp_path / "a.zip", {"a": DATA, "b": DATA[:99]})
    monkeypatch.undo()
    assert b"PK\6\6" in path.read_bytes()
    assert contents(path) == {"a": DATA, "b": DATA[:99]}


def test_the_last_of_one_name_counts_but_all_are_stored(tmp_path):
    members = [("b", b"1"), ("a", b"2"), ("s", tarfile.SYMTYPE, "a"), ("./b", b"3")]
    path = tarred(tmp_path / "a.tar", members)
    assert contents(path) == {"a": b"2", "b": b"3", "s": b"2"}
    stored = tree.members_in_order(path)
    assert [(n, read_bytes(file)) for n, file in stored] == [("b", b"1"), ("a", b"2"), ("b", b"3")]
    assert len({file.location for _, file in stored}) == 3


def test_links_stay_inside(tmp_path):
    (tmp_path / "secret").write_bytes(b"0")
    soft = {"d/soft": "../hard", "e": "d", "d/up": "..", "out": "../secret", "loop": "loop"}
    soft |= {"abs": str(tmp_path / "secret")}
    members = [("d/a", b"1"), ("hard", tarfile.LNKTYPE, "./d/a"), ("lost", tarfile.LNKTYPE, "x")]
    path = tarred(tmp_path / "a.tar", members + [(n, tarfile.SYMTYPE, t) for n, t in soft.items()])
    whole, broken = ["d/a", "d/soft", "e/a", "e/soft", "hard"], ["abs", "loop", "lost", "out"]
    assert walk(path) == sorted(whole + broken)
    assert {read_bytes(locate(path, name)) for name in whole} == {b"1"}
    for name in broken:
        with pytest.raises(NotAPicture, match=f"{name} is a link to .*, which the archive lacks"):
            locate(path, name).signature()


@not_on_windows
@pytest.mark.parametrize(
    "command",
    [
        "tar -cSf ../a.tar --format=gnu .",
        "tar -cSf ../a.tar --format=pax .",
        "zip -qry ../a.zip .",
        "zip -qr - . | cat > ../a.zip",
    ],
)
def test_what_other_programs_write(tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("the program is not installed")
    (root := tmp_path / "d").mkdir()
    with open(root / "holes", "wb") as file:
        for place in (300_000, 900_000):
            file.seek(place)
            file.write(DATA[:5000])
        file.truncate(1_500_000)
    (root / "é").write_bytes(b"1")
    (root / "soft").symlink_to("é")
    (root / "hard").hardlink_to(root / "é")
    subprocess.run(command, shell=True, cwd=root, check=True)
    assert contents(next(tmp_path.glob("a.*"))) == {p.name: p.read_bytes() for p in root.iterdir()}


def test_joined_tars(tmp_path):
    parts = [tarred(tmp_path / name, [(name, DATA[:700])]).read_bytes() for name in "ab"]
    (tmp_path / "a.tar").write_bytes(b"".join(parts) + b"litter")
    assert contents(tmp_path / "a.tar") == dict.fromkeys("ab", DATA[:700])


def test_an_archive_in_an_archive(tmp_path):
    inner = {"d/in.tar": tarred(tmp_path / "t", [("x/a", DATA)]).read_bytes()}
    path = zipped(tmp_path / "a.zip", inner)
    assert walk(path) == ["d/in.tar"]
    assert contents(path / "d/in.tar") == {"x/a": DATA}
    assert [(n, f.view()) for n, f in tree.members_in_order(path / "d/in.tar")] == [("x/a", DATA)]
    with pytest.raises(PackError, match=r"in.tar is .* compressed inside another.*`unzip .*b.zip"):
        walk(zipped(tmp_path / "b.zip", inner, zipfile.ZIP_DEFLATED) / "d/in.tar")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.7z", b"7z\xbc\xaf\x27\x1c\0\4", "is a 7z archive.*`7z x .*a.7z"),
        ("a.zip", b"Rar!\x1a\x07\1\0", "is a rar archive.*`unrar x .*a.zip"),
        ("a.zip", b"<!DOCTYPE html>", "neither a zip nor a tar.*DOCTYPE"),
        ("a.tar", b"", "it is empty"),
        ("a.zip", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.zip", b"PK\3\4" + bytes(99), "is cut short"),
    ],
)
def test_what_is_no_archive(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(PackError, match=message):
        walk(tmp_path / name)


@pytest.mark.parametrize(("size", "member"), [(900, "a"), (1536, "a"), (1700, "a"), (3072, "b")])
def test_a_cut_tar(tmp_path, size, member):
    path = tarred(tmp_path / "a.tar", [("a", DATA[:1024]), ("b", DATA[:1024])])
    os.truncate(path, size)
    with pytest.raises(PackError, match=f"a.tar is cut short or damaged, in or after {member};"):
        walk(path)


@pytest.mark.parametrize("header", [bytes(512), b"x" * 512])
def test_a_tar_does_not_end_at_a_damaged_header(tmp_path, header):
    data = tarred(tmp_path / "t", [("a", b""), ("b", DATA)]).read_bytes()
    (tmp_path / "a.tar").write_bytes(data[:512] + header + data[1024:])
    with pytest.raises(PackError, match="damaged, in or after a;"):
        walk(tmp_path / "a.tar")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (FLAGS, 1, "is encrypted; unpack"),
        (METHOD, 9, "is compressed with deflate64"),
        (CRC, 1, "is damaged .its CRC"),
        (SIZE, 0, "is damaged"),
        (SIZE, 99, "is damaged"),
        (SIZE, 9999, "is damaged"),
    ],
)
def test_a_bad_member(tmp_path, method, field, value, message):
    path = zipped(tmp_path / "a.zip", {"good": b"1", "bad": DATA[:5000]}, method)
    with_field(path, field, value)
    assert read_bytes(locate(path, "good")) == b"1"
    for read in (read_bytes, lambda file: file.view()):
        with pytest.raises(Unreadable, match=f"a.zip.bad {message}"):
            read(locate(path, "bad"))


@pytest.mark.parametrize("method", METHODS)
def test_damaged_data(tmp_path, method):
    data = zipped(tmp_path / "z", {"a": DATA[:5000]}, method).read_bytes()
    (tmp_path / "a.zip").write_bytes(data[:31] + b"\xff" * 20 + data[51:])
    with pytest.raises(Unreadable, match="a is damaged"):
        read_bytes(locate(tmp_path, "a.zip/a"))


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_member_never_unpacks_past_the_limit(tmp_path, method):
    path = zipped(tmp_path / "a.zip", {"a": bytes(24 << 20)}, method)
    with reading_archives(1000), pytest.raises(Unreadable, match=r"25,165,824 .*\(now 1,000\)"):
        locate(path, "a").signature()
    with_field(path, SIZE, 1000)
    tracemalloc.start()
    try:
        with reading_archives(1000), pytest.raises(Unreadable, match="is damaged"):
            read_bytes(locate(path, "a"))
        assert tracemalloc.get_traced_memory()[1] < 12 << 20  # LZMA's dictionary has 8 MiB
    finally:
        tracemalloc.stop()


def test_a_replaced_archive_is_not_taken_for_a_damaged_one(tmp_path):
    path = zipped(tmp_path / "a.zip", {"a": b"123"})
    file = locate(path, "a")
    zipped(path, {"a": b"4567"})
    with pytest.raises(OSError, match="its archive has changed"):
        read_bytes(file)
    assert contents(path) == {"a": b"4567"}
