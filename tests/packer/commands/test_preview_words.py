"""What a contact sheet says of its samples, and which frames of videos it shows."""

import numpy as np
import pytest
from PIL import ImageDraw
from support import noise

import packer
import reader
from packer.commands.look.preview import write_sheet
from packer.commands.look.tags import FONT
from reader.store.pack import store_of

IMAGE = {"image": {"kind": "image"}}
LENGTHS = {"long.mp4": 300, "é.mp4": 2, "b.mp4": 5, "c.mp4": 5}
FRAMES = [(name, n) for name, length in LENGTHS.items() for n in range(length)]


@pytest.fixture
def drawn(monkeypatch):
    """The lines of text that are drawn, each with its place."""
    lines, draw = {}, ImageDraw.ImageDraw.text

    def text(self, at, words, *arguments, **options):
        lines.update({words: at} if words else {})
        draw(self, at, words, *arguments, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", text)
    return lines


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "p"
    samples = [
        {"image": noise(8, 8, 3, seed=i), "path": name, "series": name, "slice": n, "time": n / 25}
        | {"label": int(name != "c.mp4")}
        for i, (name, n) in enumerate(FRAMES)
    ]
    packer.write(samples, path, fields=IMAGE, classes=["sit", "run"], shard_size=20_000)
    assert len(store_of(path).manifest.shards) > 1
    return path


@pytest.mark.parametrize("view", [reader.Pack, reader.Dataset, lambda p: reader.Dataset(p)[0]])
def test_captions_stand_under_the_picture(tmp_path, drawn, view):
    sample = {"image": noise(8, 8, 3), "path": "p1/x.png", "patient": "p1", "empty": ""}
    sample |= {"note": "two\nlines \x1b", "captions": ["A cat.", "A pet."]}
    packer.write([sample], tmp_path / "p", fields=IMAGE)
    packer.preview(view(tmp_path / "p"))
    assert list(drawn) == ["0  p1/x.png", "A cat. (1 of 2)", "note: two lines \\x1b"]
    assert drawn["A cat. (1 of 2)"][1] > 320


@pytest.mark.parametrize("between", [" ", ""])
def test_a_long_text_is_wrapped_and_cut(tmp_path, drawn, between):
    story = between.join(map(str, range(9000)))
    sample = {"image": noise(8, 8, 3), "text": story, "by": "me"}
    packer.write([sample], tmp_path / "p", fields=IMAGE)
    sheet = packer.preview(tmp_path / "p")
    _, *lines, last = drawn
    assert (len(lines), lines[-1][-3:], last) == (3, "...", "by: me")
    assert story.startswith(between.join(lines)[:-3])
    assert all(280 < FONT.getlength(line) <= 320 for line in lines)
    assert drawn[last][1] + 14 <= sheet.height


@pytest.mark.parametrize(("options", "counts"), [
    ({}, [4, 2, 3, 3]), ({"count": 4, "seed": 1}, [1, 1, 1, 1]),
    ({"count": 6, "classes": ["run"]}, [2, 2, 2, 0]),
])  # fmt: skip
def test_frames_are_spread_over_the_videos(videos, tmp_path, drawn, options, counts):
    chosen = write_sheet(store_of(videos), tmp_path / "s.png", **options)["samples"]
    names = [FRAMES[index][0] for index in chosen]
    assert [names.count(name) for name in LENGTHS] == counts
    assert f"{sum(counts)} of 312 samples, from {np.count_nonzero(counts)} of 4 videos" in drawn


def test_a_frame_is_named_by_its_file_number_and_time(videos, tmp_path, drawn):
    write_sheet(store_of(videos), tmp_path / "s.png", samples=[30])
    packer.preview(reader.Dataset(videos)[303])
    assert {"30  [run] long.mp4 #30, 1.2 s", "0  [1] b.mp4 #1, 0.04 s"} <= drawn.keys()
