import os
import shutil
import sys

import av
import numpy as np
import pytest
from made_videos import (
    H264,
    drawn,
    ffmpeg,
    frames_of,
    needs_ffmpeg,
    packed,
    pixels_of,
    recipe,
    video,
)
from PIL import Image
from support import cli, finding, found, levels_apart, noise, save

import packer
import reader
from packer.commands.duplicates.search import duplicates
from packer.commands.init.init import init
from reader.store.pack import store_of

pytestmark = needs_ffmpeg
FRAME = 48 * 64 * 3


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Tests must not change it."""
    root = tmp_path_factory.mktemp("clips")
    for seed, name in enumerate(["run/a2.mp4", "run/a10.mkv", "sit/b.mp4"]):
        video(root / name, frames=10 * (seed + 1), seed=seed)
    save(root / "thumbnails/a.png", noise(8, 8))
    (root / "notes.txt").write_text("filmed on a Tuesday\n" * 50)
    return root


@pytest.fixture
def decoded(monkeypatch):
    """The times of the frames that have been decoded for their pixels."""
    from packer.formats import video as module

    times, original = [], module.decoded

    def counted(stream, packets):
        for frame in original(stream, packets):
            times.append(frame.time)
            yield frame

    monkeypatch.setattr(module, "decoded", counted)
    return times


def build(folder, *arguments, dry_run=False, **keys):
    return packer.build(recipe(*arguments, **keys), folder / "p", workers=0, dry_run=dry_run)


def test_class_folders(clips, tmp_path):
    pack = packed(clips, tmp_path)
    assert list(pack.fields) == ["image", "label", "path", "series", "slice", "time"]
    assert pack.classes == {0: "run", 1: "sit"}
    names = ["run/a2.mp4"] * 10 + ["run/a10.mkv"] * 20 + ["sit/b.mp4"] * 30
    assert list(pack.column("series")) == list(pack.column("path")) == names
    assert list(pack.column("label")) == [0] * 30 + [1] * 30
    assert finding(pack, "not_a_video").count == 2
    assert not found(pack)
    for part in reader.split(reader.Dataset(pack), [0.5, 0.5]):
        assert len(part) == sum(map(names.count, set(part.column("series"))))
    assert len(packed(clips, tmp_path, limit=14)) == 14


def test_table_of_labels_list_and_pattern(clips, tmp_path):
    (table := tmp_path / "labels.csv").write_text("video,label\nb,cat\na10.mkv,dog\n")
    pack = packed(clips, tmp_path, {"labels": table})
    labels = dict(zip(pack.column("series"), pack.column("label"), strict=True))
    assert labels == {"run/a10.mkv": 1, "sit/b.mp4": 0}
    assert finding(pack, "file_unlisted").examples == ["run/a2.mp4"]
    assert len(packed(clips, tmp_path, {"files": ["sit/b.mp4"]})) == 30
    pack = packed(clips, tmp_path, {"pattern": "{label}/a{take}.*", "classes": ["sit", "run"]})
    assert (set(pack.column("take")), set(pack.column("label"))) == ({"2", "10"}, {1})
    with pytest.raises(reader.PackError, match="slice and time are taken"):
        packed(clips, tmp_path, {"pattern": "run/{time}.*"})


@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 25), ("a.mkv", 30)])
def test_fps_takes_the_frame_that_shows(tmp_path, name, rate):
    path = video(tmp_path / name, rate=rate)
    every = frames_of(path, (48, 64))
    for fps in (0.1, 8, 15, rate, 60):
        pack = packed(path, tmp_path, {"fps": fps})
        wanted = [int(k * rate // fps) for k in range(int(np.ceil(30 * fps / rate)))]
        assert levels_apart(pixels_of(pack), every[wanted]) <= 3
        np.testing.assert_allclose(pack.column("time"), np.divide(wanted, rate), atol=1e-3)
        assert list(pack.column("slice")) == list(range(len(wanted)))


def test_uneven_rate_and_late_start(tmp_path):
    path = video(tmp_path / "a.mkv", f"-vf setpts=(5+N*N/25)/TB -fps_mode passthrough {H264}", 6)
    pack = packed(path, tmp_path, {"fps": 4})
    np.testing.assert_allclose(pack.column("time"), np.array([0, 2, 3, 4, 5]) ** 2 / 25)
    with pytest.raises(reader.PackError, match="only 6 frames in 1 s; lower fps"):
        packed(path, tmp_path, {"fps": 1e6})


def test_long_pauses_as_in_a_screen_recording(tmp_path):
    pauses = "-vf setpts=N+225*floor(N/4) -fps_mode passthrough"
    for name in ("a.mkv", "a.mp4"):
        pack = packed(video(tmp_path / name, f"{pauses} {H264} -bf 3", 16), tmp_path)
        times = np.arange(16) / 25 + 9 * (np.arange(16) // 4)
        np.testing.assert_allclose(pack.column("time"), times, atol=1e-3)


def test_a_long_video_is_decoded_once_across_shards(clips, tmp_path, decoded):
    small = {"shard_size": 12 * FRAME}
    dry = build(tmp_path, clips, dry_run=True, **small)
    assert (dry["samples"], dry["images_to_decode"], decoded) == (60, 60, [0.0] * 3)  # headers
    decoded.clear()
    result = build(tmp_path, clips, **small)
    assert result["shards"] == dry["shards"] >= 6
    assert decoded[3:] == pytest.approx([n / 25 for count in (10, 20, 30) for n in range(count)])
    for name in ("run/a10.mkv", "sit/b.mp4"):
        ours = pixels_of(reader.Pack(tmp_path / "p"), name)
        assert levels_apart(ours, frames_of(clips / name, (48, 64))) <= 3
    assert packer.build(recipe(clips, **small), tmp_path / "q")["pack_id"] == result["pack_id"]


def test_rebuilds_decode_what_changed(tmp_path):
    root, small = tmp_path / "data", {"shard_size": 12 * FRAME}
    video(root / "b.mp4")
    assert build(tmp_path, root, **small)["images_decoded"] == 30
    video(root / "a.mp4", frames=5, seed=1)
    assert build(tmp_path, root, **small)["images_decoded"] == 5
    (root / "b.mp4").rename(root / "c.mp4")
    whole = build(tmp_path, root, **small)
    assert whole["images_decoded"] == 0
    cli("clean", tmp_path / "p")
    last = reader.Pack(tmp_path / "p")
    shard = store_of(last).manifest.shards[-1]
    (tmp_path / "p" / shard.pixels["image"].name).unlink()
    again = build(tmp_path, root, **small)
    assert (again["pack_id"], again["images_decoded"]) == (whole["pack_id"], shard.rows)
    assert build(tmp_path, root, {"fps": 5}, **small)["images_decoded"] == 0


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_in_an_archive(clips, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "a", kind, clips / "sit")
    (written,) = init(archive, str(tmp_path / "a.yaml"))["recipes"]
    ours = pixels_of(reader.Pack(packer.build(written, workers=0)["output"]))
    assert levels_apart(ours, frames_of(clips / "sit/b.mp4", (48, 64))) <= 3


def packet_at(path, number):
    with av.open(path) as container:
        packet = list(container.demux(video=0))[number]
        return packet.pos, packet.size


def spoil(path, how):
    data, (start, size) = bytearray(path.read_bytes()), packet_at(path, 25)
    if how == "zeroed":
        data[start + size // 2 : start + size] = bytes(size - size // 2)
    elif how == "lost":
        data[start - 8 : start] = bytes(8)  # the header of an AVI's chunk
    else:
        del data[{"empty": 0, "between packets": start, "cut": start + size // 2}[how] :]
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "options", "how", "shard"),
    [
        ("b.mp4", H264, "empty", 100),
        ("b.mp4", H264, "cut", 100),
        ("b.mp4", f"{H264} -movflags faststart", "cut", 100),
        ("b.mp4", f"{H264} -movflags faststart", "between packets", 100),
        ("b.mkv", H264, "cut", 100),
        ("b.avi", "-c:v mjpeg", "between packets", 100),
        ("b.avi", "-c:v mjpeg", "lost", 100),
        ("b.gif", "", "cut", 100),
        ("b.mp4", f"{H264} -g 25 -bf 0", "zeroed", 100),
        ("b.mp4", f"{H264} -g 25 -bf 0", "zeroed", 12),
    ],
)
def test_a_damaged_video_is_skipped_whole(clips, tmp_path, name, options, how, shard):
    root, keys = tmp_path / "data", {"shard_size": shard * FRAME}
    spoil(video(root / name, options, 40), how)
    for other in ("a.mp4", "c.mp4"):
        (root / other).write_bytes((clips / "run/a2.mp4").read_bytes())
    with pytest.raises(reader.PackError, match=rf"(?s){name}: it is .*damaged.*on_error: skip"):
        build(tmp_path, root, **keys)
    first, second = (build(tmp_path, root, on_error="skip", **keys) for _ in range(2))
    assert (second["pack_id"], second["images_decoded"]) == (first["pack_id"], 0)
    pack = reader.Pack(tmp_path / "p")
    assert list(pack.column("series")) == ["a.mp4"] * 10 + ["c.mp4"] * 10
    assert finding(pack, "file_skipped").count == 1
    assert len(reader.ClipDataset(reader.Dataset(pack), 10)) == 2


def test_sound_alone(tmp_path):
    ffmpeg("-f lavfi -i sine=d=0.2", tmp_path / "a.mp4")
    with pytest.raises(reader.PackError, match=r"a\.mp4: it has no video stream"):
        packed(tmp_path / "a.mp4", tmp_path)


def test_the_missing_extra_is_named(clips, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(reader.PackError, match=r'pip install "\.\[video\]"'):
        packed(clips, tmp_path)


def test_dry_run_foretells_each_saving(tmp_path):
    path = video(tmp_path / "a.mp4", frames=drawn(25, (360, 480)))
    source, keys = {}, {}
    _, *lines = build(tmp_path, path, dry_run=True)["advice"].splitlines()
    savings = [
        ({"fps": 8}, {}),
        ({}, {"resize": {"short_side": 256}}),
        ({}, {"storage": "compact"}),
    ]
    for line, (of_source, of_recipe) in zip(lines, savings, strict=True):
        source, keys = source | of_source, keys | of_recipe
        assert f"`{next(iter(of_source | of_recipe))}: " in line
        number, unit = line.split()[-2:]
        told = float(number) * {"kB": 1e3, "MB": 1e6}[unit]
        assert told == pytest.approx(build(tmp_path, path, source, **keys)["bytes"], rel=0.03)
    assert build(tmp_path, path, source, dry_run=True, **keys)["advice"] is None


def test_init_preview_and_report(clips, tmp_path):
    for split in ("train", "val"):
        for name in ("run/a2.mp4", "sit/b.mp4"):
            (target := tmp_path / "data" / split / name).parent.mkdir(parents=True)
            os.link(clips / name, target)
    result = init(str(tmp_path / "data"), str(tmp_path / "a.yaml"))
    assert result["guessed"] == "videos in 2 class folders"
    for written in result["recipes"]:
        pack = reader.Pack(packer.build(written, workers=0)["output"])
        assert (len(pack), pack.classes) == (40, {0: "run", 1: "sit"})
    assert pack.path.endswith("a-val.pack")
    cli("preview", pack.path, "-o", tmp_path / "sheet.png")
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20
    cli("report", pack.path, "-o", tmp_path / "report.html")
    assert "sit/b.mp4" in (tmp_path / "report.html").read_text("utf-8")


def test_init_with_a_table_or_one_file(clips, tmp_path):
    (tmp_path / "data/videos").mkdir(parents=True)
    for name in ("run/a2.mp4", "sit/b.mp4"):
        os.link(clips / name, tmp_path / "data/videos" / name[4:])
    (tmp_path / "data/train.csv").write_text("video_name,tag\na2.mp4,run\nb.mp4,sit\n")
    for given, expected in [("data", (40, 2)), ("data/videos/b.mp4", (30, 0))]:
        (written,) = init(str(tmp_path / given), str(tmp_path / f"{expected[0]}.yaml"))["recipes"]
        pack = reader.Pack(packer.build(written, workers=0)["output"])
        assert (len(pack), len(pack.classes)) == expected


def test_a_still_scene_is_no_duplicate_but_a_copied_video_is(tmp_path):
    still = np.repeat(drawn(1), 3, axis=0)
    path = video(tmp_path / "data/a.mkv", "-c:v ffv1", still)
    pack = packed(path.parent, tmp_path)
    assert (pack.findings, duplicates(store_of(pack))["pairs"]) == ([], [])
    shutil.copy(path, path.with_name("b.mkv"))
    pack = packed(path.parent, tmp_path)
    assert finding(pack, "duplicate").samples == [3, 4, 5]
    assert duplicates(store_of(pack))["pairs"] == [[a, b] for a in (0, 1, 2) for b in (3, 4, 5)]


def test_one_video_is_split_into_stretches_of_time(clips, tmp_path):
    dataset = reader.Dataset(packed(clips / "sit/b.mp4", tmp_path))
    parts = [part.column("slice").tolist() for part in reader.split(dataset, [0.8, 0.2])]
    assert parts == [list(range(24)), list(range(24, 30))]
    assert list(map(len, reader.split(dataset, [27, 0, 2, 1]))) == [27, 0, 2, 1]
    assert np.diff(reader.split(dataset, [0.5, 0.5], by=False)[0].column("slice")).max() > 1


def test_a_finding_names_the_frame(tmp_path):
    frames = drawn(4)
    frames[2] = 0
    pack = packed(video(tmp_path / "a.mkv", "-c:v ffv1", frames), tmp_path)
    assert finding(pack, "blank").examples == ["a.mkv #2"]


@pytest.mark.parametrize(
    ("videos", "lists", "expected"),
    [
        (  # UCF-101
            ["v/run/1.mp4", "v/run/2.mp4", "v/sit/3.mp4", "v/sit/4.mp4"],
            {"trainlist01.txt": "run/1.mp4 1\r\nsit/3.mp4 2\r\n", "testlist01.txt": "sit/4.mp4"},
            [{"run/1.mp4": 0, "sit/3.mp4": 1}, {"sit/4.mp4": 1}],
        ),
        (  # MMAction2
            ["v/1.mp4", "v/a b.mp4", "v/3.mp4"],
            {"train_list.txt": "1.mp4 1\na b.mp4 0\n", "val_list.txt": "3.mp4 1\n"},
            [{"1.mp4": 1, "a b.mp4": 0}, {"3.mp4": 1}],
        ),
        (  # UCF-11, with thumbnails
            ["run/a/1.mp4", "run/b/2.mp4", "sit/c/3.mp4"],
            dict.fromkeys(["run/a/1.jpg", "run/b/2.jpg", "sit/c/3.jpg", "cover.jpg"], ""),
            [{"run/a/1.mp4": 0, "run/b/2.mp4": 0, "sit/c/3.mp4": 1}],
        ),
    ],
)
def test_init_on_known_layouts(clips, tmp_path, videos, lists, expected):
    for name in videos:
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(clips / "run/a2.mp4", tmp_path / "data" / name)
    for name, content in lists.items():
        (tmp_path / "data" / name).write_bytes(content.encode())
    recipes = init(str(tmp_path / "data"), str(tmp_path / "a.yaml"))["recipes"]
    packs = [reader.Pack(packer.build(written, workers=0)["output"]) for written in recipes]
    columns = [(pack.column("series"), pack.column("label")) for pack in packs]
    assert [dict(zip(*both, strict=True)) for both in columns] == expected


def test_a_list_whose_numbers_are_splits_is_refused(clips, tmp_path):
    with pytest.raises(reader.PackError, match="a number follows each path"):
        packed(clips / "run", tmp_path, {"files": ["a2.mp4 1", "a10.mkv 2"]})
