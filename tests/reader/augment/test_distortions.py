"""Borders, distortions, the crops that look at annotations, and `CopyPaste`."""

import cv2
import numpy as np
import pytest
import torch
from augmenting import (
    assert_distributed_alike,
    assert_same_batch,
    assert_share,
    assert_within,
    batch_of,
    box_around,
    images_of,
    photo,
    samples_of,
    scene,
    written,
)
from made_volumes import build_volumes, placed, write_case
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import reader

MODES = ["constant", "edge", "reflect", "symmetric"]
NEW = [
    reader.Pad((3, 5, 0, 9), padding_mode="reflect"),
    reader.RandomCrop(44, padding=6, padding_mode="edge"),
    reader.RandomZoomOut(7, (1, 2), 1),
    reader.RandomIoUCrop(),
    reader.RandomPerspective(0.6, 1, fill=5),
    reader.RandomPerspective(0.6, 1, interpolation="bicubic"),
    reader.ElasticTransform(150, 6),
    reader.CopyPaste(1),
]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return written(tmp_path_factory.mktemp("scenes"), [scene(n, 48, 64) for n in range(4)])


def places(height, width):
    """A picture in which each pixel holds its own centre."""
    y, x = np.mgrid[:height, :width] + 0.5
    return np.stack([x, y], -1).astype(np.float32)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding", [(3, 5, 0, 9), (150, 0, 7, 100)], ids=str)
def test_pad(scenes, mode, padding):
    (sample,), (left, top, right, bottom) = (
        samples_of(scenes, reader.Pad(padding, 0, mode), [0]),
        padding,
    )
    stored, sides = scenes[0], [(top, bottom), (left, right)]
    assert np.array_equal(sample["image"], np.pad(stored["image"], [*sides, (0, 0)], mode))
    assert np.array_equal(sample["masks"], np.pad(stored["masks"], [(0, 0), *sides], mode))
    fill = {"constant_values": 255} if mode == "constant" else {}
    assert np.array_equal(sample["mask"], np.pad(stored["mask"], sides, mode, **fill))
    assert_within(sample["boxes"], stored["boxes"] + [left, top] * 2, 1e-4)
    assert_within(reader.to_original(torch.tensor(sample["boxes"]), sample), stored["boxes"], 1e-4)


@pytest.mark.parametrize("mode", MODES[1:])
def test_a_crop_into_a_border_of_a_pair(tmp_path, mode):
    low, high = photo(12, 16), photo(24, 32, 1)
    pack = written(tmp_path, [{"low": low, "high": high}])
    for sample in samples_of(
        pack, reader.RandomCrop((12, 16), padding=4, padding_mode=mode), [0] * 9
    ):
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(low, [(4, 4)] * 2 + [(0, 0)], mode), low.shape
        )
        y, x = np.argwhere((windows[:, :, 0] == sample["low"]).all((2, 3, 4)))[0]
        wide = np.pad(high, [(8, 8)] * 2 + [(0, 0)], mode)
        assert np.array_equal(sample["high"], wide[2 * y : 2 * y + 24, 2 * x : 2 * x + 32])


@pytest.mark.parametrize("step", NEW, ids=lambda step: type(step).__name__)
def test_annotations_stay_on_their_objects(scenes, step):
    """Each object has its label as its class, and eight times that as its red."""
    around = [reader.RandomRotation(10), step, reader.RandomHorizontalFlip()]
    for sample in samples_of(scenes, [step, reader.CleanInstances()], [0, 1, 2, 3] * 4):
        for label, mask, box in zip(
            sample["labels"], sample["masks"], sample["boxes"], strict=True
        ):
            assert (sample["mask"][mask > 0] == label).all()
            assert np.array_equal(box, box_around(mask))
            inner = cv2.erode(mask, np.ones((5, 5)), borderValue=0) > 0
            assert (np.abs(sample["image"][inner, 0].astype(int) - 8 * label) <= 2).all()
    for sample in samples_of(scenes, around, [0, 1, 2, 3] * 4):
        for mask, (centre, _) in zip(sample["masks"], sample["keypoints"], strict=True):
            assert centre[2] < 2 or mask[int(centre[1]), int(centre[0])]


@pytest.mark.parametrize("step", NEW, ids=lambda step: type(step).__name__)
def test_on_a_device(scenes, step):
    host, resident = (batch_of(scenes, [step], resident=on) for on in (False, True))
    assert_same_batch(resident, host, 2)


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 3])
def test_perspective_is_pillows(tmp_path, name, channels):
    """The pack's second picture tells each draw's homography."""
    pixels = photo(40, 56)[..., :channels]
    pack = written(tmp_path, [{"image": pixels, "at": places(40, 56)}])
    steps = [reader.RandomPerspective(0.5, 1, interpolation=n) for n in (name, "bilinear")]
    for sample, plain in zip(*(samples_of(pack, step, [0] * 6) for step in steps), strict=True):
        inside = cv2.erode(np.uint8(plain["at"][..., 0] > 0), np.ones((5, 5)), borderValue=0) > 0
        back = cv2.findHomography(places(40, 56)[inside], plain["at"][inside])[0]
        expected = Image.fromarray(np.squeeze(pixels)).transform(
            (56, 40), Image.PERSPECTIVE, back.ravel()[:8], getattr(Image, name.upper())
        )
        assert (np.abs(sample["image"] - np.atleast_3d(expected).astype(int)) > 1).mean() < 0.002


def one_box(tmp_path, *boxes):
    return written(
        tmp_path, [{"image": photo(), "boxes": np.float32(boxes), "labels": range(len(boxes))}]
    )


@pytest.mark.parametrize("name", ["RandomPerspective", "RandomZoomOut", "RandomIoUCrop"])
def test_boxes_are_distributed_as_in_torchvision(tmp_path, name):
    boxes = [[6, 4, 40, 30], [30, 20, 52, 38]]
    pack, theirs = one_box(tmp_path, *boxes), getattr(v2, name)()
    given = tv_tensors.BoundingBoxes(
        boxes, format="XYXY", canvas_size=(40, 56), dtype=torch.float32
    )
    torch.manual_seed(0)
    expected = []
    for _ in range(500):
        image, moved = theirs(torch.zeros(1, 40, 56), given)
        moved = moved[(moved[:, 2:] > moved[:, :2]).all(1)]
        expected.append([*image.shape[1:], len(moved), *moved[0].tolist()])
    samples = samples_of(pack, getattr(reader, name)(), [0] * 1500)
    ours = [[*s["image"].shape[:2], len(s["boxes"]), *s["boxes"][0]] for s in samples]
    for first, other in zip(np.transpose(ours), np.transpose(expected), strict=True):
        assert_distributed_alike(first.round(2), other.round(2))


@pytest.mark.parametrize("sigma", [2, 5, (8, 3)], ids=str)
def test_elastic_shifts_are_as_large_and_as_smooth_as_torchvisions(tmp_path, sigma):
    grid, middle = places(160, 160), np.s_[:, 40:120, 40:120]
    ours = np.array(
        images_of(written(tmp_path, [grid]), reader.ElasticTransform((40, 80), sigma), [0] * 60)
    )
    torch.manual_seed(0)
    step = v2.ElasticTransform([40.0, 80.0], np.float64(sigma).tolist())
    theirs = torch.cat(
        [step.make_params([torch.zeros(1, 160, 160)])["displacement"] for _ in range(60)]
    )
    ours, theirs = (ours - grid)[middle], theirs.numpy()[middle] * 80
    for measure in (
        lambda d: d,
        lambda d: d[:, 4:] - d[:, :-4],
        lambda d: d[:, :, 4:] - d[:, :, :-4],
    ):
        np.testing.assert_allclose(
            measure(ours).std((0, 1, 2)), measure(theirs).std((0, 1, 2)), rtol=0.08
        )


def test_elastic_moves_points_with_the_picture(tmp_path):
    points = np.float32([[[20, 15, 2], [33.5, 24, 2]]])
    pack = written(tmp_path, [{"image": places(40, 56), "keypoints": points}])
    for sample in samples_of(pack, reader.ElasticTransform(120, 6), [0] * 8):
        moved = sample["keypoints"][:, :, :2]
        shown = cv2.remap(sample["image"], moved - 0.5, None, cv2.INTER_LINEAR)
        assert_within(shown, points[..., :2], 0.1)
        assert not np.allclose(moved, points[..., :2], atol=0.05)


def test_elastic_on_a_volume(tmp_path):
    """Each voxel holds its index along one axis, so the result tells its shift along that."""
    sigma, alpha, shape = 3, 100, (40, 40, 40)
    for axis, index in enumerate(np.indices(shape)):
        write_case(tmp_path, str(axis), index.astype(np.float32), index.astype(np.uint8), placed())
    pack, inner = build_volumes(tmp_path), np.s_[..., 8:-8, 8:-8, 8:-8]
    for row in range(3):
        batch = batch_of(pack, reader.ElasticTransform(alpha, sigma), [row] * 12)
        assert_within(batch["image"][:, 0][inner], batch["mask"][inner], 0.501)
        shifts = (batch["image"][:, 0].numpy() - pack[row]["image"][..., 0])[inner]
        expected = alpha / 2 * np.sqrt(1 / 3) / (2 * np.sqrt(np.pi) * sigma) ** 1.5
        assert shifts.std() == pytest.approx(expected, rel=0.08)


def test_max_class_share_draws_again_up_to_ten_times(tmp_path):
    """At twice the size, 6 of the 111 windows have under 0.8 of one class. 255 does not count."""
    mask = np.repeat(np.uint8([1, 2]), [60, 5])[None].repeat(10, 0)
    mask[:3] = 255
    pack = written(tmp_path, [{"image": photo(10, 65), "mask": mask}])
    steps = [reader.Resize((20, 130)), reader.RandomCrop(20, max_class_share=0.79)]
    masks = batch_of(pack, steps, [0] * 2000)["mask"][:, 6:]
    shares = (masks == 1).float().mean((1, 2))
    assert_share((shares <= 0.79).numpy(), 1 - (1 - 6 / 111) ** 11)


def test_copy_paste(scenes):
    turn = reader.RandomRotation(180)
    before, after = (
        [sample for seed in range(50) for sample in samples_of(scenes, steps, seed=seed)]
        for steps in ([turn], [turn, reader.CopyPaste(0.8)])
    )
    counts = []
    for plain, sample in zip(before, after, strict=True):
        pasted = ~np.isin(sample["labels"], plain["labels"])
        covered = sample["masks"][pasted].any(0)
        assert np.array_equal(sample["image"][~covered], plain["image"][~covered])
        assert np.array_equal(sample["mask"][~covered], plain["mask"][~covered])
        if pasted.any():
            left = plain["masks"] & ~covered
            assert np.array_equal(sample["masks"][~pasted], left[left.any((1, 2))])
            assert np.array_equal(sample["boxes"], list(map(box_around, sample["masks"])))
            assert any(
                np.array_equal(o["image"][covered], sample["image"][covered]) for o in before
            )
            counts.append(pasted.sum())
    assert_share(np.arange(200) < len(counts), 0.8 * 3 / 4)
    assert {*counts} == {1, 2, 3}


def test_copy_paste_needs_no_annotation_to_be_read(scenes):
    steps = [reader.RandomRotation(180), reader.CopyPaste(1)]
    assert batch_of(scenes, steps, None, ["image"])["image"].equal(batch_of(scenes, steps)["image"])


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([reader.RandomIoUCrop(), reader.CopyPaste()], "needs pictures of one size"),
        ([reader.Mosaic(32), reader.RandomIoUCrop()], "put it before"),
        ([reader.ElasticTransform(), reader.RandomCrop(8, max_class_share=0.5)], "put it before"),
    ],
)
def test_what_is_refused(scenes, steps, words):
    with pytest.raises(reader.PackError, match=words):
        reader.Dataset(scenes, augment=steps)


def test_a_flow_is_not_distorted_and_a_distortion_has_no_way_back(tmp_path, scenes):
    pack = written(
        tmp_path, [{"image": photo(), "flow": places(40, 56)}], {"flow": {"kind": "flow"}}
    )
    for step in (reader.RandomPerspective(), reader.Pad(2, padding_mode="reflect")):
        with pytest.raises(reader.PackError, match="values of 'flow' wrong"):
            reader.Dataset(pack, augment=step)
    sample = reader.Dataset(scenes, augment=reader.ElasticTransform())[0]
    with pytest.raises(reader.PackError, match="distorted"):
        reader.to_original(sample["boxes"], sample)
