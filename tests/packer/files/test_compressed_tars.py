"""The members of compressed tars, and the copies that they are read from."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import subprocess
import tarfile
import threading
import tracemalloc
import zipfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import zstandard
from support import noise, not_on_windows

from packer.errors import DamagedArchive, Unreadable
from packer.files import compression, scratch
from packer.files.locators import list_ahead, locate, read_bytes, reading_archives
from packer.files.tar_copies import TarCopies
from packer.sources.paths.listing import walk
from reader import PackError

COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
}
MEMBERS = {"z/b": noise(300_000).tobytes(), "a": bytes(2_500_000), "z/é": b"text", "empty": b""}


def tar_of(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


TAR = tar_of(MEMBERS)


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.fixture
def contents(tmp_path):
    """Reads all of an archive, and sees to it that no copy is left, whatever happens."""

    def read(path, limit=10**9):
        try:
            with TarCopies(tmp_path / "out/private", limit), reading_archives(limit):
                return {name: read_bytes(locate(path, name)) for name in walk(path)}
        finally:
            assert not (tmp_path / "out").exists()

    return read


@pytest.mark.parametrize("kind", COMPRESS)
def test_one_stream_or_many_under_any_name(tmp_path, contents, kind):
    whole = COMPRESS[kind](TAR)
    parts = [TAR[:700], b"", TAR[700:200_001], TAR[200_001:]]
    for name, data in [(f"a.tar.{kind}", whole), ("b.TAR", b"".join(map(COMPRESS[kind], parts)))]:
        assert contents(written(tmp_path / name, data)) == MEMBERS


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz"])
@pytest.mark.parametrize(("block", "chunk"), [(1, 1), (7, 100), (1000, 1)])
def test_a_stream_may_end_anywhere_in_a_block(monkeypatch, kind, block, chunk):
    monkeypatch.setattr(compression, "_BLOCK", block)
    monkeypatch.setattr(compression, "_CHUNK", chunk)
    parts = [b"a" * 300, b"", noise(200).tobytes(), b"b" * 100]
    data = b"".join(COMPRESS[kind](part) + bytes(4 * n) for n, part in enumerate(parts))
    chunks = list(compression.inflated(io.BytesIO(data), "a"))
    assert (b"".join(chunks), max(map(len, chunks))) == (b"".join(parts), chunk)


@not_on_windows
@pytest.mark.parametrize("program", ["gzip", "pigz -i", "bgzip", "pbzip2", "xz -0T2", "pzstd"])
def test_what_other_programs_write(tmp_path, contents, program):
    if not shutil.which(program.split()[0]):
        pytest.skip("the program is not installed")
    (root := tmp_path / "d").mkdir()
    with open(root / "holes", "wb") as file:
        file.seek(900_000)
        file.write(MEMBERS["z/b"])
    (root / "soft").symlink_to("holes")
    (root / "hard").hardlink_to(root / "holes")
    subprocess.run(f"tar -cS . | {program} -c > ../a.tgz", shell=True, cwd=root, check=True)
    assert contents(tmp_path / "a.tgz") == {p.name: p.read_bytes() for p in root.iterdir()}


def test_joined_tars_and_a_plain_one_named_as_compressed(tmp_path, contents):
    joined = gzip.compress(TAR + bytes(200 * 512)) + gzip.compress(tar_of({"more": b"1"}))
    assert contents(written(tmp_path / "a.tgz", joined)) == MEMBERS | {"more": b"1"}
    assert contents(written(tmp_path / "b.tgz", tar_of({"BZh91AY": b"1"}))) == {"BZh91AY": b"1"}


def test_archives_in_archives(tmp_path, contents):
    inner = {"in.tar": TAR, "in.tgz": gzip.compress(TAR)}
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(path := tmp_path / f"{method}.zip", "w", method) as archive:
            archive.writestr("in.tgz", inner["in.tgz"])
            archive.writestr("plain.tgz", TAR)
            archive.writestr("a", b"1")
        assert contents(path / "in.tgz") == MEMBERS
    with pytest.raises(PackError, match=r"plain.tgz is .* compressed inside another"):
        contents(path / "plain.tgz")
    outer = written(tmp_path / "a.tgz", gzip.compress(tar_of(inner | {"z.zip": path.read_bytes()})))
    for name in ("in.tar", "in.tgz", "z.zip/in.tgz"):
        assert contents(outer / name) == MEMBERS


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at:][1:]


@pytest.mark.parametrize("kind", COMPRESS)
def test_damage_is_found_wherever_it_is(tmp_path, contents, kind):
    data = COMPRESS[kind](tar_of({"a": noise(30_000).tobytes()}))
    cut = [data[:size] for size in (12, 20_000, -1)]
    changed = [flipped(data, 15_000), flipped(data, -3), data + flipped(data, 1)]
    for damaged in cut + changed:
        with pytest.raises(DamagedArchive, match=r"a.tar is cut short or damaged.*archive again"):
            contents(written(tmp_path / "a.tar", damaged))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TAR[:310_000], "cut short or damaged, in or after a;"),
        (b"id,label\n", "holds no tar .*id,label"),
        (gzip.compress(TAR), "is compressed twice"),
    ],
    ids=["cut", "table", "twice"],
)
def test_a_whole_gzip_of_something_else(tmp_path, contents, data, message):
    with pytest.raises(PackError, match=message):
        contents(written(tmp_path / "a.tgz", gzip.compress(data)))


def test_a_zstd_window_that_needs_too_much_memory(tmp_path, contents):
    settings = zstandard.ZstdCompressionParameters(window_log=30)
    encoder = zstandard.ZstdCompressor(compression_params=settings).compressobj()
    with pytest.raises(PackError, match="`zstd -d --long=31`"):
        contents(written(tmp_path / "a.tzst", encoder.compress(TAR) + encoder.flush()))


def test_a_bomb_is_refused_by_its_header_or_at_the_limit(tmp_path, contents):
    info = tarfile.TarInfo("a")
    info.size = 5 * 10**9
    with pytest.raises(PackError, match=r"a.tgz unpacks to at least 5,000,000,512 bytes"):
        contents(written(tmp_path / "a.tgz", gzip.compress(info.tobuf() + bytes(10**6))))
    path = written(tmp_path / "b.tgz", gzip.compress(tar_of({"a": b"1"}) + bytes(3 * 10**6)))
    with pytest.raises(PackError, match=r"raise limits.unpacked_bytes \(now 1,000,000\)"):
        contents(path, limit=10**6)
    assert contents(path, limit=4 * 10**6) == {"a": b"1"}


def test_an_ordinary_archive_may_be_larger_than_the_limit(tmp_path, contents):
    members = {"noise": MEMBERS["z/b"], "zeros": bytes(300_000)}
    path = written(tmp_path / "a.tgz", gzip.compress(tar_of(members)))
    assert contents(path, limit=1000) == members


def test_a_member_that_is_far_larger_than_its_archive_is_limited(tmp_path, contents):
    with pytest.raises(Unreadable, match=r"a.tgz.a unpacks to 2,500,000 bytes; raise limits"):
        contents(written(tmp_path / "a.tgz", gzip.compress(TAR)), limit=10**6)


@pytest.mark.parametrize("kind", ["gz", "zst"])
def test_memory_is_bounded(tmp_path, kind):
    path = written(tmp_path / "a.tar", COMPRESS[kind](tar_of({"a": b"x" * 40_000_000})))
    info = tarfile.TarInfo("name")
    info.type, info.size = tarfile.GNUTYPE_LONGNAME, 500_000_000
    long_name = written(tmp_path / "b.tar", COMPRESS[kind](info.tobuf() + bytes(1_000_000)))
    tracemalloc.start()
    try:
        with TarCopies(tmp_path / "private", 10**9):
            with locate(path, "a").open() as stream:
                assert stream.read(3) == b"xxx"
            with pytest.raises(DamagedArchive):
                walk(long_name)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


def small_disk(monkeypatch, folder, size):
    """Makes it seem that `folder` is all that a disk holds. Returns what was free at each look."""
    seen = []

    def usage(path):
        seen.append(size - sum(p.stat().st_size for p in folder.rglob("*") if p.is_file()))
        return SimpleNamespace(total=size, free=seen[-1])

    monkeypatch.setattr(shutil, "disk_usage", usage)
    return seen


@pytest.mark.parametrize(("size", "needs"), [(200_000, "at least 30"), (2_000_000, "about")])
def test_the_disk_is_never_filled(tmp_path, contents, monkeypatch, size, needs):
    free = small_disk(monkeypatch, tmp_path / "out", size)
    with pytest.raises(PackError, match=f"a.tgz needs {needs}.* is too full; make room"):
        contents(written(tmp_path / "a.tgz", gzip.compress(TAR)))
    assert min(free) >= size // 10


def test_a_folder_in_memory_takes_only_a_part_of_it(tmp_path, contents, monkeypatch):
    path = written(tmp_path / "a.tgz", gzip.compress(TAR))
    small_disk(monkeypatch, tmp_path / "out", 10**12)
    mounts = [SimpleNamespace(mountpoint=tmp_path.resolve(), fstype="tmpfs")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(scratch, "available_memory", lambda: 2 * len(TAR))
    with pytest.raises(PackError, match="is held in memory"):
        contents(path)
    mounts[0].fstype = "ext4"
    assert contents(path) == MEMBERS


def test_shards_are_inflated_together_and_once(tmp_path, monkeypatch):
    paths = [
        written(tmp_path / f"{n}.tgz", gzip.compress(tar_of({"a": b"%d" % n}))) for n in (0, 1)
    ]
    both, inflated = threading.Barrier(2, timeout=60), compression.inflated

    def meeting(stream, path):
        both.wait()
        return inflated(stream, path)

    monkeypatch.setattr("packer.files.inflating.inflated", meeting)
    with TarCopies(tmp_path / "private", 10**9, workers=2):
        list_ahead(paths)
        monkeypatch.delattr("packer.files.inflating.inflated")
        assert [read_bytes(locate(path, "a")) for path in paths] == [b"0", b"1"]


def test_an_archive_that_is_still_being_written_is_not_damaged(tmp_path, contents, monkeypatch):
    path, inflated = written(tmp_path / "a.tgz", gzip.compress(TAR)[:1000]), compression.inflated

    def growing(stream, location):
        with open(path, "ab") as file:
            file.write(b"1")
        return inflated(stream, location)

    monkeypatch.setattr("packer.files.inflating.inflated", growing)
    with pytest.raises(PackError, match=r"a.tgz changed during the build"):
        contents(path)


def test_no_copy_is_open_or_mapped_where_that_would_keep_it(tmp_path, monkeypatch):
    monkeypatch.setattr("packer.files.locators._CAN_REMOVE_MAPPED", False)
    path = written(tmp_path / "a.tgz", gzip.compress(tar_of({"in.tar": TAR, "a": MEMBERS["a"]})))
    with TarCopies(tmp_path / "private", 10**9):
        views = [locate(path, name).view() for name in ("a", "in.tar/a")]
        stream = locate(path, "a").open()
    assert views == [MEMBERS["a"]] * 2 and not (tmp_path / "private").exists()
    with pytest.raises(ValueError, match="closed file"):
        stream.read(1)
    if os.path.exists("/proc/self/maps"):
        assert str(tmp_path) not in Path("/proc/self/maps").read_text()
