"""Frames, colours and times, against the ffmpeg command and against formulas."""

import struct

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
    times_of,
    video,
)
from support import finding, found, levels_apart, stopped

import packer
from reader import PackError

pytestmark = needs_ffmpeg


def assert_as_ffmpeg(path, tmp_path, size=(48, 64), **keys):
    pack = packed(path, tmp_path, **keys)
    ours, theirs = pixels_of(pack), frames_of(path, size)
    assert ours.shape == theirs.shape
    assert levels_apart(ours, theirs) <= 3
    return pack


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("fragments.mp4", f"{H264} -movflags frag_keyframe+empty_moov"),
        ("a.mkv", "-c:v libx265 -pix_fmt yuv420p -x265-params log-level=none:keyint=10"),
        ("a.ts", H264),
        ("a.flv", H264),
        ("a.h264", H264),
        ("h264.avi", H264),
        ("a.avi", "-c:v mpeg4 -bf 2"),
        ("a.mov", "-c:v mjpeg -pix_fmt yuvj420p"),
        ("a.mpg", "-c:v mpeg2video -bf 2"),
        ("a.wmv", "-c:v wmv2"),
        ("vp9.webm", "-c:v libvpx-vp9 -pix_fmt yuv420p -cpu-used 8"),
        ("a.gif", ""),
    ],
)
def test_containers_and_codecs(tmp_path, name, options):
    pack = assert_as_ffmpeg(video(tmp_path / name, options), tmp_path)
    assert (list(pack.column("slice")), set(pack.column("series"))) == ([*range(30)], {name})
    np.testing.assert_allclose(pack.column("time"), np.arange(30) / 25, atol=1e-3)


def test_packets_that_hold_no_frame(tmp_path):
    """In two passes, VP8 stores pictures that are referred to and never shown."""
    options = ("-c:v libvpx -pix_fmt yuv420p -auto-alt-ref 1 -passlogfile", tmp_path / "log")
    still = video(tmp_path / "still.mkv", "-c:v ffv1", np.repeat(drawn(4), 15, axis=0))
    ffmpeg("-i", still, *options, "-pass 1 -f null -")
    ffmpeg("-i", still, *options, "-pass 2", path := tmp_path / "a.webm")
    packets = ffmpeg("-i", path, "-c copy -f framecrc -").count(b"\n0,")
    assert len(assert_as_ffmpeg(path, tmp_path)) == 60 < packets


@pytest.mark.parametrize("cut", ["edit list", "open group"])
def test_cut_without_encoding(tmp_path, cut):
    whole = video(tmp_path / "whole.mp4", f"{H264} -x264-params open-gop=1:b-adapt=0", 48)
    if cut == "edit list":
        ffmpeg("-ss 0.7 -i", whole, "-c copy", path := tmp_path / "a.mp4")
    else:
        ffmpeg("-i", whole, "-ss 0.3 -c copy -copyinkf", path := tmp_path / "a.mkv")
    pack = assert_as_ffmpeg(path, tmp_path)
    assert 20 < len(pack) < 40
    np.testing.assert_allclose(pack.column("time"), np.arange(len(pack)) / 25, atol=1e-3)


def test_joined_recordings_whose_clock_starts_again(tmp_path):
    parts = [video(tmp_path / "a.ts").read_bytes()]
    parts.append(video(tmp_path / "b.ts", size=(24, 32), seed=2).read_bytes())
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    pack = assert_as_ffmpeg(path, tmp_path)
    np.testing.assert_allclose(pack.column("time"), np.arange(60) / 25)
    path.write_bytes(parts[0] + video(tmp_path / "b.ts", size=(64, 48)).read_bytes())
    with pytest.raises(PackError, match=r"joined\.ts: its frames change their shape at 1\.20 s"):
        packed(path, tmp_path)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"),
    [
        ("bt709", 0.2126, 0.0722),
        ("smpte170m", 0.299, 0.114),
        ("bt2020nc", 0.2627, 0.0593),
        ("smpte240m", 0.212, 0.087),
        ("unknown", 0.299, 0.114),
    ],
)
def test_matrix_and_range(tmp_path, matrix, red, blue, full):
    rgb = np.array([[200, 30, 40], [20, 210, 60], [40, 50, 220], [8, 8, 8], [247, 247, 247]])
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = (rgb[:, [2, 0]] - luma[:, None]) / [2 - 2 * blue, 2 - 2 * red]
    if not full:
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    values = np.rint(np.column_stack([luma, 128 + chroma])).astype(np.uint8)
    data = np.repeat(values, [32 * 32, 16 * 16, 16 * 16], axis=1).tobytes()
    tags = f"-colorspace {matrix} -color_range {'pc' if full else 'tv'}"
    raw = f"-f rawvideo -pix_fmt yuv420p -s 32x32 {tags} -i - -c:v libx264 -qp 0 {tags}"
    ffmpeg(raw, path := tmp_path / "a.mp4", data=data)
    assert np.abs(pixels_of(packed(path, tmp_path)) - rgb[:, None, None]).max() <= 4


@pytest.mark.parametrize(
    "matrix",
    [(-1, 0, 0, 1), (-1, 0, 0, -1), (1, 0, 0, -1), (0, 1, 1, 0), (0, 1, -1, 0), (0, -1, -1, 0),
     (0, -1, 1, 0)],
)  # fmt: skip
def test_turned_and_mirrored(tmp_path, matrix):
    """An MP4's track header holds the matrix that takes a pixel (x, y) to its place on screen."""
    path = video(tmp_path / "a.mp4", frames=3)
    stored, (a, b, c, d) = frames_of(path, (48, 64)), matrix
    turn(path, *matrix)
    y, x = np.mgrid[:48, :64]
    down, across = b * x + d * y, a * x + c * y
    shown = np.empty((3, np.ptp(down) + 1, np.ptp(across) + 1, 3), np.uint8)
    shown[:, down - down.min(), across - across.min()] = stored
    assert levels_apart(pixels_of(assert_as_ffmpeg(path, tmp_path, shown.shape[1:3])), shown) <= 3


def turn(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    numbers = (round(65536 * n) for n in (a, b, 0, c, d))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *numbers)
    path.write_bytes(data)


def test_a_slant_is_refused(tmp_path):
    turn(path := video(tmp_path / "a.mp4", frames=3), 0.866, 0.5, -0.5, 0.866)
    with pytest.raises(PackError, match=r"a\.mp4: it is to be shown turned by 30 degrees"):
        packed(path, tmp_path)


def test_pixels_become_square_before_the_turn(tmp_path):
    path = video(tmp_path / "a.mp4", f"-vf setsar=3/2 {H264}", 3)
    assert_as_ffmpeg(path, tmp_path, (48, 96))
    upright = pixels_of(packed(path, tmp_path))
    turn(path, 0, 1, -1, 0)
    assert np.array_equal(pixels_of(packed(path, tmp_path)), np.rot90(upright, -1, (1, 2)))


@pytest.mark.parametrize(("curve", "name"), [("smpte2084", "PQ"), ("arib-std-b67", "HLG")])
def test_hdr_stops(tmp_path, curve, name):
    tags = f"-color_trc {curve} -colorspace bt2020nc -color_primaries bt2020"
    path = video(tmp_path / "a.mp4", f"-c:v libx264 -pix_fmt yuv420p10le {tags}", 3)
    assert stopped(packed, path, tmp_path)["video_hdr"].examples == [f"a.mp4: {name}"]
    assert_as_ffmpeg(path, tmp_path, accept=["video_hdr"])


def test_deep_colour_deep_gray_and_alpha(tmp_path):
    path = video(tmp_path / "a.mp4", "-c:v libx264 -pix_fmt yuv420p10le", 3)
    assert finding(assert_as_ffmpeg(path, tmp_path), "video_narrowed").examples == ["a.mp4"]
    deep = pixels_of(packed(path, tmp_path, dtype="uint16"))
    assert len(np.unique(deep)) > 256
    assert levels_apart(deep, frames_of(path, (48, 64), pixels="rgb48le")) <= 257
    for form, values, keys in [
        ("gray16le", np.arange(3 * 16 * 16, dtype="<u2").reshape(3, 16, 16, 1), {}),
        ("gray", drawn(3, (16, 16))[..., :1], {}),
        ("rgba", np.concatenate([drawn(3, (16, 16))] * 2, -1)[..., :4], {"channels": "rgba"}),
    ]:
        raw = f"-f rawvideo -pix_fmt {form} -s 16x16 -i - -c:v ffv1"
        ffmpeg(raw, path := tmp_path / "a.mkv", data=values.tobytes())
        assert np.array_equal(pixels_of(packed(path, tmp_path, **keys)), values), form


def test_interlacing_and_further_streams_are_said(tmp_path):
    path = video(tmp_path / "a.mp4", f"{H264} -flags +ildct+ilme", 8)
    assert found(assert_as_ffmpeg(path, tmp_path)) == {"video_interlaced": 1}
    small, large = video(tmp_path / "s.mp4", size=(16, 16)), video(tmp_path / "l.mp4")
    sound = "-f lavfi -i sine=d=1 -map 2 -map 0 -map 1 -c:v copy"
    ffmpeg("-i", small, "-i", large, sound, path := tmp_path / "two.mkv")
    assert finding(assert_as_ffmpeg(path, tmp_path), "video_streams").count == 1


def test_a_playlist_is_not_followed(tmp_path):
    video(tmp_path / "other.mp4")
    (path := tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(PackError, match=r"list\.mp4: .* no video in a known format"):
        packed(path, tmp_path)


CORPUS = {
    "actions/demo.mp4": (280, 256, 427),
    "actions/test.avi": (164, 240, 320),
    "codecs/av1_video.mkv": (125, 360, 640),
    "codecs/bt601_limited_range.mp4": (60, 240, 320),
    "codecs/bt709_full_range.mp4": (30, 720, 1280),
    "codecs/discard_first_keyframe.mp4": (25, 64, 64),
    "codecs/h264_10bits.mp4": (30, 200, 200),
    "codecs/h265_video.mp4": (10, 128, 128),
    "codecs/nasa_13013.mp4": (390, 270, 480),
    "codecs/nasa_13013_hdr.mp4": (325, 180, 320),
    "codecs/nasa_13013_rotated.mp4": (17, 480, 270),
    "codecs/test_non_zero_start.mp4": (12, 112, 199),
    "codecs/testsrc2_odd_height_and_width_vp9.mp4": (25, 241, 321),
    "no_duration/no_duration.webm": (74, 720, 1280),
}


@pytest.mark.parametrize("name", CORPUS)
def test_real_videos(corpus, tmp_path, name):
    path, (count, *size) = corpus / "video" / name, CORPUS[name]
    whole = recipe(path, accept=["video_hdr"])
    assert packer.build(whole, tmp_path / "p", workers=0, dry_run=True)["samples"] == count
    pack = packed(path, tmp_path, accept=["video_hdr"], limit=12)
    assert levels_apart(pixels_of(pack), frames_of(path, size, "-frames:v 12")) <= 3
    if name not in ("codecs/nasa_13013.mp4", "actions/test.avi"):  # two streams; an AVI's guesses
        np.testing.assert_allclose(pack.column("time"), times_of(path)[:12], atol=1e-3)
