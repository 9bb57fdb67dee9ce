"""The looking commands on flow, depth, tiles and clips."""

import cv2
import numpy as np
import pytest
from support import build, build_folder, build_pairs, levels_apart, noise, save

import packer
import reader
from packer.commands import display
from packer.commands.bench import bench
from packer.commands.export.export import export
from packer.commands.look import inspection, scenes
from packer.commands.look.diff import diff
from packer.commands.look.drawing import draw_tile, tile_of
from packer.commands.report.report import report
from reader.store.pack import store_of

FLOW = np.random.default_rng(0).normal(0, 5, (40, 64, 2)).astype(np.float32)
FLOW[:4, :8] = np.nan
DEPTH = np.tile(np.linspace(1, 9, 64, dtype=np.float32), (40, 1))
DEPTH[0, 10:13] = 0, np.nan, np.inf


def dense(root, flow=FLOW, depth=DEPTH, settings=None, **keys):
    save(root / "image/a.png", noise(40, 64, 3))
    for name, array in (("flow", flow), ("depth", depth)):
        (root / name).mkdir()
        np.save(root / name / "a.npy", array)
    fields = {"flow": {"kind": "flow"}, "depth": {"kind": "depth"} | (settings or {})}
    members = {name: name for name in ("image", "flow", "depth")}
    return build_pairs(root, root, members, fields=fields, **keys)


def middlebury(flow):
    """As computeColor.m of Baker et al. has it: a table of 55 hues, paled towards no motion."""
    runs = [(15, 1, 1), (6, 0, -1), (4, 2, 1), (11, 1, -1), (13, 0, 1), (6, 2, -1)]
    table = [np.array([1.0, 0, 0])]
    for steps, primary, sign in runs:
        for _ in range(steps):
            table.append(table[-1] + np.eye(3)[primary] * sign / steps)
    place = (np.arctan2(-flow[..., 1:], -flow[..., :1]) / np.pi + 1) / 2 * 54
    below, length = place[..., 0].astype(int), np.linalg.norm(flow, axis=2, keepdims=True)
    hue = np.array(table)[below] * (1 - place % 1) + np.array(table)[below + 1] * (place % 1)
    return 255 * (1 - length / length.max() * (1 - hue))


@pytest.mark.parametrize("form", ["pack", "dataset", "batch"])
def test_flow_has_the_usual_wheel_and_depth_a_scale_and_the_unknown_is_black(tmp_path, form):
    normalize = {"normalize": {"mean": 3.3, "std": 0.7}} if form == "dataset" else None
    pack = dense(tmp_path, settings=normalize)
    dataset = reader.Dataset(pack)
    if form == "pack":
        tile = tile_of(store_of(pack), 0, 64)
    else:
        (batch,) = reader.Loader(dataset, 1, threads=0)
        (shown,) = scenes.of_dataset(dataset, [0]) if form == "dataset" else scenes.of_batch(batch)
        tile = draw_tile(shown.scene, 0, "", 64)
    flow, depth = (np.asarray(tile.picture)[:25, left : left + 64] for left in (66, 132))
    wheel = middlebury(np.nan_to_num(FLOW))
    assert levels_apart(flow[4:], wheel[4:25]) <= 2
    assert not flow[:4, :8].any()
    assert np.argwhere(depth.max(axis=2) < 100).tolist() == [[0, 10], [0, 11], [0, 12]]
    assert (depth[5, 0].argmax(), depth[5, 32].argmax(), depth[5, -1].argmax()) == (2, 1, 0)


def test_inspect_and_report(tmp_path):
    store = store_of(dense(tmp_path))
    assert inspection.overview(store)["unknown"] == {"flow": 32 / 2560}
    assert "flow vectors: 1.25% unknown" in display.overview(inspection.overview(store))
    sample = inspection.sample(store, 0)
    assert sample["flow"]["longest"] == pytest.approx(np.nanmax(np.linalg.norm(FLOW, axis=2)))
    assert [sample["depth"][k] for k in ("min", "max", "unknown")] == pytest.approx(
        [1, 9, 3 / 2560]
    )
    report(store, str(tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text()
    assert "Lengths of flow" in page
    assert "Values of depth" in page


def test_a_sample_with_nothing_known(tmp_path):
    store = store_of(dense(tmp_path, FLOW * np.nan, np.zeros_like(DEPTH)))
    assert not np.asarray(tile_of(store, 0, 64).picture)[:25, 66:130].any()
    assert inspection.sample(store, 0)["flow"]["unknown"] == 1
    assert report(store, str(tmp_path / "r.html"))["samples"] == [0]


def test_diff_takes_nan_for_nan(tmp_path):
    first = store_of(dense(tmp_path / "a"))
    signed = np.where(np.isnan(DEPTH), -DEPTH, DEPTH)
    assert signed.tobytes() != DEPTH.tobytes()
    assert (
        diff(first, store_of(dense(tmp_path / "b", depth=signed, storage="tiles")))["changed"] == []
    )
    other = store_of(dense(tmp_path / "c", np.nan_to_num(FLOW), DEPTH * 2))
    assert diff(first, other)["changed"] == [{"a": 0, "b": 0, "fields": ["flow", "depth"]}]


@pytest.mark.parametrize(("dtype", "suffix", "keys"), [
    ("float32", "pfm", {"storage": "tiles"}),
    ("float16", "pfm", {"resize": {"size": [32, 32], "fit": "pad"}}),
    ("uint16", "png", {}),
    ("float64", "tif", {}),
])  # fmt: skip
def test_export_is_read_by_opencv_and_packs_again(tmp_path, dtype, suffix, keys):
    depth = noise(40, 64, dtype=np.uint16) if dtype == "uint16" else DEPTH.astype(dtype)
    settings = {"dtype": dtype, "normalize": {"mean": 300, "std": 7}}
    pack = dense(tmp_path, depth=depth, settings=settings, **keys)
    again = build(export(store_of(pack), str(tmp_path / "out"))["recipe"], tmp_path / "again")
    sample, (height, width) = pack[0], pack[0]["valid_size"]
    flow = cv2.readOpticalFlow(str(tmp_path / "out/flow/a.flo"))
    assert np.array_equal(flow, np.nan_to_num(sample["flow"][:height, :width], nan=1e10))
    depth = cv2.imread(str(tmp_path / f"out/depth/a.{suffix}"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(depth, sample["depth"][:height, :width, 0])
    for name in ("image", "flow", "depth"):
        np.testing.assert_array_equal(again[0][name], sample[name], strict=True)
        ours, theirs = pack.fields[name], again.fields[name]
        assert (ours.kind, ours.normalize) == (theirs.kind, theirs.normalize)


def test_a_real_flow_alone_comes_back(corpus, tmp_path):
    folder = corpus / "dense/middlebury_flo"
    pack = build_folder(folder, tmp_path, fields={"image": {"kind": "flow"}})
    again = build(export(store_of(pack), str(tmp_path / "out"))["recipe"], tmp_path / "again")
    files = (folder / "flow_gt.flo", tmp_path / "out/images/flow_gt.flo")
    source, written = (cv2.readOpticalFlow(str(file)).clip(max=1e9) for file in files)
    assert np.array_equal(source, written)
    assert again.fields["image"] == pack.fields["image"]


def test_bench_crops_tiles(tmp_path):
    result = bench(dense(tmp_path, storage="tiles").path, 1, 0, 0.01, "16x24")
    assert "random 16x24 crops" in next(display.benched(result))


def test_a_clip_is_a_row_of_frames_for_each_field(tmp_path):
    frames = noise(4, 40, 64, 3)
    for number, frame in enumerate(frames):
        mask = np.zeros((40, 64), np.uint8)
        mask[5, number] = 1
        save(tmp_path / f"image/v/{number}.png", frame)
        save(tmp_path / f"mask/v/{number}.png", mask)
    members = {name: name + "/{video}/{n}.png" for name in ("image", "mask")}
    pack = build_pairs(
        tmp_path, tmp_path, members, fields={"mask": {"kind": "mask"}}, normalize="imagenet"
    )
    clips = reader.ClipDataset(reader.Dataset(pack), 3, by="video")
    (batch,) = reader.Loader(clips, 2, threads=0)
    for shown in (
        scenes.of_dataset(clips, [1])[0],
        scenes.of_dataset([clips[1]], [0])[0],
        scenes.of_batch(batch)[1],
    ):
        tile = draw_tile(shown.scene, 0, "", 64)
        assert tile.picture.size == (3 * 66 - 2, 2 * 42 - 2)
        for at in range(3):
            drawn = np.asarray(tile.picture)[:25, 66 * at :][:, :64]
            assert levels_apart(drawn, frames[at + 1, :25]) == 0
        tinted = np.argwhere(np.asarray(tile.layers["masks"])[..., 3])
        assert tinted.tolist() == [[5, 1], [5, 66 + 2], [5, 132 + 3]]
    assert packer.preview(clips[0]).width > 320  # alone, a clip looks like a batch of its frames
