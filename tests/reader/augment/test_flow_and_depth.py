"""Flow vectors follow their picture, and depths are never blended."""

import cv2
import numpy as np
import pytest
import torch
from augmenting import assert_same_batch, batch_of, photo, written
from PIL import Image
from support import build_pairs, finding, levels_apart, save, stopped

import reader

KINDS = {"flow": {"kind": "flow"}, "depth": {"kind": "depth"}}
Y, X = np.mgrid[:40, :56].astype(np.float32) + 0.5
# Where each pixel is in the first frame, as a picture. The flow is linear in that.
PLACES = np.stack([X, Y], axis=-1)
FLOW = np.stack([2 + 0.05 * Y, -1 - 0.04 * X], axis=-1)
DEPTH = np.where((X + Y) % 7 < 2, 0, 1000 + 500 * (X > 28)).astype(np.uint16)
SPARSE = np.where(((X + 2 * Y) % 3 < 1)[..., None], FLOW, np.float32(np.nan))
MOVES = {
    "flips": [reader.RandomFlip(0.5, 0.5)],
    "quarters": [reader.RandomRot90()],
    "resize": [reader.Resize((60, 70))],
    "window": [reader.RandomResizedCrop(48, scale=(0.3, 0.5)), reader.RandomFlip()],
    "affine": [reader.RandomAffine(60, None, (0.8, 1.3), 10), reader.RandomFlip()],
    "two passes": [reader.Resize((30, 40)), reader.RandomApply([reader.RandomRotation(40)])],
}


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    samples = [{"image": PLACES, "flow": flow, "depth": DEPTH} for flow in (FLOW, SPARSE)]
    return written(tmp_path_factory.mktemp("dense"), samples, KINDS)


@pytest.mark.parametrize("name", MOVES)
def test_a_vector_still_ends_at_its_pixel(pack, name):
    """Following the moved flow through the moved picture leads where the stored flow did."""
    for sample in reader.unbatch(batch_of(pack, MOVES[name], [0] * 6)):
        places, flow = (sample[key].permute(1, 2, 0).numpy() for key in ("image", "flow"))
        y, x = np.mgrid[: flow.shape[0], : flow.shape[1]].astype(np.float32)
        ends = np.nan_to_num(np.stack([x, y], -1) + flow, nan=-9)
        reached = cv2.remap(places, ends, None, cv2.INTER_LINEAR, borderValue=(np.nan, np.nan))
        wanted = places + np.stack([2 + 0.05 * places[..., 1], -1 - 0.04 * places[..., 0]], -1)
        inner = (np.abs(np.stack([places, wanted]) - (28, 20)) < (23, 15)).all(axis=(0, 3))
        inner &= (ends > 2).all(-1) & (ends < np.array(flow.shape[1::-1]) - 3).all(-1)
        inner &= cv2.erode(np.isfinite(flow[..., 0]).view(np.uint8), np.ones((15, 15))) > 0
        inner[:2] = inner[-2:] = inner[:, :2] = inner[:, -2:] = False  # an enlarged edge is flat
        assert inner.sum() > 100
        assert levels_apart(reached[inner], wanted[inner]) < 0.15


@pytest.mark.parametrize("name", MOVES)
def test_holes_neither_spread_nor_blend(pack, name):
    steps = [*MOVES[name], reader.CenterCrop(16), reader.RandomGamma(), reader.GaussianBlur(3)]
    batch = batch_of(pack, steps, [1] * 20)
    assert batch["depth"].shape == (20, 1, 16, 16)
    assert set(batch["depth"].unique().tolist()) == {0, 1000, 1500}
    assert torch.equal(batch["flow"][:, 0].isnan(), batch["flow"][:, 1].isnan())
    assert np.isnan(batch["flow"].numpy()).mean() == pytest.approx(2 / 3, abs=0.05)


def test_colour_steps_leave_both_alone(pack):
    steps = [reader.ColorJitter(0.5, 0.5), reader.GaussianNoise(), reader.RandomErasing(1)]
    sample = reader.Dataset(pack, augment=steps)[0]
    assert np.array_equal(sample["flow"].permute(1, 2, 0), FLOW)
    assert np.array_equal(sample["depth"][0], DEPTH)


def test_what_is_uncovered_is_unknown(pack):
    sample = reader.Dataset(pack, augment=reader.CenterCrop((44, 56), pad_if_needed=True, fill=9))[
        0
    ]
    assert sample["flow"][:, :2].isnan().all() and not sample["flow"][:, 2:-2].isnan().any()
    assert not sample["depth"][:, :2].any()
    padded = batch_of(pack, [], [0], pad=32)
    assert padded["flow"].isnan().sum() == 2 * (64 * 64 - 40 * 56)
    assert padded["depth"].sum() == DEPTH.sum()


@pytest.mark.parametrize("options", [{"resident": True}, {"device": "staged"}], ids=str)
def test_other_back_ends_agree(pack, options):
    for steps in MOVES.values():
        ours, theirs = (batch_of(pack, steps, [0, 1] * 2, **given) for given in ({}, options))
        assert_same_batch({"depth": theirs["depth"]}, {"depth": ours["depth"]})
        for first, second in zip(ours["flow"], theirs["flow"], strict=True):
            np.testing.assert_allclose(first, second, atol=1e-3)


def test_steps_that_would_make_them_wrong_are_refused(pack):
    with pytest.raises(reader.PackError, match="'flow' point into other samples"):
        reader.Dataset(pack, augment=reader.Mosaic(32))
    with pytest.raises(reader.PackError, match="cannot blend the depths"):
        reader.Dataset(pack, ["image", "depth"], reader.MixUp())


def with_disparity(folder, *pictures):
    """The disparity is 4, with a hole of 0 in the top row."""
    sample = dict.fromkeys(pictures, photo()) | {"shift": np.where(Y < 1, 0, 4).astype(np.float32)}
    return written(folder, [sample], {"shift": {"kind": "disparity"}})


@pytest.mark.parametrize("options", [{}, {"resident": True}, {"device": "staged"}], ids=str)
@pytest.mark.parametrize(
    ("step", "value"),
    [
        (reader.Resize((40, 28)), 2),
        (reader.Resize((80, 56)), 4),
        (reader.RandomResizedCrop((40, 28), scale=(1, 1), ratio=(1.4, 1.4)), 2),
        (reader.RandomFlip(0, vertical=1), 4),
    ],
    ids=str,
)
def test_a_disparity_scales_with_the_width(tmp_path, step, value, options):
    batch = batch_of(with_disparity(tmp_path, "left", "right"), [step], **options)
    assert batch["shift"].unique().tolist() == [0, value]


@pytest.mark.parametrize(
    "step",
    [reader.RandomHorizontalFlip(1), reader.RandomRot90(), reader.RandomRotation((30, 30))],
    ids=str,
)
def test_a_stereo_pair_is_neither_mirrored_nor_turned(tmp_path, step):
    with pytest.raises(reader.PackError, match="would make 'shift' wrong for the two pictures"):
        reader.Dataset(with_disparity(tmp_path, "left", "right"), augment=step)
    shift = batch_of(with_disparity(tmp_path, "left"), [step], [0] * 8)["shift"]
    values = torch.cat([one.ravel() for one in shift])
    assert values.round(decimals=4).unique().tolist() == [0, 4]


def build_one(root, name, kind, more=None, **keys):
    save(root / "a_frame.png", photo())
    members = {"image": "{n}_frame.png", kind: "{n}_" + name}
    fields = {kind: {"kind": kind} | (more or {})}
    return build_pairs(root, root / "out.pack", members, fields=fields, **keys)


def test_kitti(tmp_path):
    known = np.isfinite(SPARSE[..., :1])
    coded = np.concatenate([np.rint(FLOW * 64 + 2**15), known], axis=-1).astype(np.uint16)
    cv2.imwrite(str(tmp_path / "a_flow.png"), coded[..., ::-1])
    assert stopped(build_one, tmp_path, "flow.png", "flow").keys() == {"flow_steps_unknown"}
    steps = {"steps_per_pixel": 64}
    pack = build_one(tmp_path, "flow.png", "flow", steps, normalize="imagenet", storage="jpeg")
    np.testing.assert_allclose(pack[0]["flow"], SPARSE, atol=1 / 128)
    assert (pack.fields["flow"].normalize, finding(pack, "unknown_kept").level) == (None, "note")


def test_a_resize_in_the_build_scales_the_vectors(tmp_path):
    cv2.writeOpticalFlow(str(tmp_path / "a_flow.flo"), FLOW)
    flow = build_one(tmp_path, "flow.flo", "flow", resize=[20, 112])[0]["flow"]
    y, x = np.mgrid[:20, :112] + 0.5
    wanted = np.stack([2 * (2 + 0.05 * 2 * y), (-1 - 0.04 * x / 2) / 2], axis=-1)
    assert levels_apart(flow[1:-1, 1:-1], wanted[1:-1, 1:-1]) < 1e-4


def test_a_resize_in_the_build_takes_the_nearest_depth(tmp_path):
    Image.fromarray(DEPTH).save(tmp_path / "a_depth.png")
    pack = build_one(tmp_path, "depth.png", "depth", resize={"size": [30, 30], "fit": "pad"})
    wanted = np.asarray(Image.fromarray(DEPTH).resize((30, 21), Image.NEAREST))
    assert np.array_equal(pack[0]["depth"][..., 0], np.pad(wanted, [(0, 9), (0, 0)]))


@pytest.mark.parametrize(("kind", "message"), [("flow", "no flow"), ("depth", "coloured view")])
def test_a_picture_of_one_is_refused(tmp_path, kind, message):
    save(tmp_path / "a_view.png", photo())
    with pytest.raises(reader.PackError, match=f"a_view.png: .*{message}"):
        build_one(tmp_path, "view.png", kind)


def test_real_flow_and_disparity(corpus, tmp_path):
    root = corpus / "dense/chairs_crops"
    members = {"image": "{n}-img_0.png", "flow": "{n}-flow_01.flo"}
    pack = build_pairs(root, tmp_path / "a.pack", members, fields={"flow": {"kind": "flow"}})
    flipped = reader.Dataset(pack, augment=reader.RandomFlip(1))[0]["flow"].permute(1, 2, 0)
    stored = cv2.readOpticalFlow(str(root / "0000000-flow_01.flo"))
    assert np.array_equal(flipped, stored[:, ::-1] * np.float32([-1, 1]))
    root = corpus / "dense/teddy_pfm"
    members = {"image": "MiddEval3/*/{n}/im0.png", "shift": "MiddEval3GT/*/{n}/disp0GT.pfm"}
    as_depth = stopped(build_pairs, root, tmp_path, members, fields={"shift": {"kind": "depth"}})
    assert as_depth.keys() == {"disparity_as_depth"}
    pack = build_pairs(root, tmp_path / "b.pack", members, fields={"shift": {"kind": "disparity"}})
    stored = Image.open(root / "MiddEval3GT/trainingQ/Teddy/disp0GT.pfm")
    small = reader.Dataset(pack, augment=reader.Resize((125, 150)))[0]["shift"][0]
    wanted = np.asarray(stored.resize((150, 125), Image.NEAREST)) * 150 / stored.width
    np.testing.assert_allclose(small, wanted, rtol=1e-6)
    assert small.isinf().any()


def test_a_depth_that_would_be_resized_as_a_picture_stops(tmp_path):
    save(tmp_path / "a_frame.png", photo())
    Image.fromarray(DEPTH).save(tmp_path / "a_depth.png")
    members = {"image": "{n}_frame.png", "depth": "{n}_depth.png"}
    stops = stopped(build_pairs, tmp_path, tmp_path / "out.pack", members, resize=[20, 20])
    assert "`fields: {depth: {kind: depth}}`" in stops["dense_as_image"].action
