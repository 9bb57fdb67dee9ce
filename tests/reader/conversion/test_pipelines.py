"""How a `Dataset` takes another library's pipeline, and what it refuses."""

import pickle

import numpy as np
import pytest
import torch
from augmenting import assert_within, written
from converting import PHOTO
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import packer
import reader
from reader.conversion import Unconvertible, converted

CENTRED = [v1.ToTensor(), v1.Normalize(0.5, 0.5)]
LEVELS = torch.from_numpy(PHOTO).permute(2, 0, 1)


class Always(v2.RandomHorizontalFlip):
    def __init__(self):
        super().__init__(p=1)


class Darker(v2.RandomHorizontalFlip):
    def transform(self, image, params):
        return image // 2


def hooked():
    step = v2.Identity()
    step.register_forward_hook(lambda *_: None)
    return step


@pytest.fixture(scope="module")
def unit(tmp_path_factory):
    return written(tmp_path_factory.mktemp("unit"), [PHOTO], normalize="unit")


def test_a_pipeline_with_no_scale_leaves_it_to_the_dataset(unit):
    flip = v1.Compose([Always()])
    assert converted(flip).scale is None
    assert_within(reader.Dataset(unit, augment=flip)[0]["image"], LEVELS.flip(2) / 255, 1e-6)
    assert_within(
        reader.Dataset(unit, augment=flip, normalize=False)[0]["image"], LEVELS.flip(2), 0
    )


def test_ours_and_theirs_in_one_list(unit):
    steps = [reader.RandomVerticalFlip(1), v1.Compose(CENTRED), reader.CenterCrop((40, 54))]
    dataset = pickle.loads(pickle.dumps(reader.Dataset(unit, augment=steps)))
    image, expected = dataset[0]["image"], LEVELS.flip(1)[..., 1:-1]
    assert_within(image, expected / 127.5 - 1, 1e-6)
    assert_within(dataset.denormalize(image), expected, 1e-4)


def test_theirs_inside_our_containers(unit):
    mirror = reader.RandomChoice([v1.Compose([Always()]), reader.RandomFlip(1, swap_classes=False)])
    crop = reader.RandomApply([v1.CenterCrop((40, 54))], 1)
    views = reader.Views(a=v1.Compose([Always(), *CENTRED]), b=[crop, mirror, *CENTRED])
    dataset, expected = reader.Dataset(unit, ["image"], views), LEVELS.flip(2)
    assert_within(dataset[0]["a"], expected / 127.5 - 1, 1e-6)
    assert_within(dataset.denormalize(dataset[0]["b"], "b"), expected[..., 1:-1], 1e-4)
    with pytest.raises(Unconvertible, match="one scale for all views"):
        dataset.augmented(reader.Views(a=CENTRED, b=CENTRED[:1]))


def test_the_scale_comes_and_goes_with_the_steps(unit):
    (split,) = reader.split(reader.Dataset(unit), [1])
    centred = split.augmented(CENTRED)
    assert_within(centred[0]["image"], LEVELS / 127.5 - 1, 1e-6)
    assert_within(centred.augmented(None)[0]["image"], LEVELS / 255, 1e-6)
    assert torch.equal(centred.augmented(v1.PILToTensor())[0]["image"], LEVELS)
    assert_within(split[0]["image"], LEVELS / 255, 1e-6)


@pytest.mark.parametrize("steps", [CENTRED, [Always(), *CENTRED], [v1.PILToTensor()]])
def test_a_written_pack_gives_the_same_values(unit, tmp_path, steps):
    dataset = reader.Dataset(unit, augment=steps)
    packer.write(dataset, tmp_path / "new")
    torch.testing.assert_close(reader.Dataset(tmp_path / "new")[0]["image"], dataset[0]["image"])


def test_16_bits_and_floats(tmp_path):
    pipeline = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])])
    for pixels in PHOTO.astype(np.uint16) * 200, PHOTO.astype(np.float32) / 100:
        got = reader.Dataset(written(tmp_path, [pixels]), augment=pipeline)[0]["image"]
        assert_within(got, pipeline(torch.from_numpy(pixels).permute(2, 0, 1)), 1e-5)


@pytest.mark.parametrize(
    ("steps", "name", "words"),
    [
        ([v1.Lambda(abs)], "Lambda", "transform="),
        ([abs], "abs", "no step of reader"),
        ([v2.AugMix()], "AugMix", "no equal"),
        ([Darker()], "Darker", "overrides transform"),
        ([hooked()], "Identity", "hook"),
        ([v1.RandomRotation(5, expand=True)], "RandomRotation", "expand=False"),
        ([v2.RandomAffine(5, center=[0, 0])], "RandomAffine", "center=None"),
        ([v1.Resize(8, v1.InterpolationMode.LANCZOS)], "Resize", "interpolation"),
        ([v2.Resize(8, antialias=False)], "Resize", "antialias=True"),
        ([v2.ToImage(), v2.Resize(8, v1.InterpolationMode.NEAREST)], "Resize", "NEAREST_EXACT"),
        ([*CENTRED, v1.RandomApply([v1.ColorJitter(0.4)])], "ColorJitter", "0 to 1"),
        ([v1.RandomApply(CENTRED)], "RandomApply", "to chance"),
        ([v1.Normalize(0.5, 0.5)], "Normalize", "takes floats"),
        ([v1.ToTensor(), v1.Normalize([0, 0], [1, 1])], "Normalize", "2 means"),
        ([v2.ToDtype(torch.float16, scale=True)], "ToDtype", "float16"),
        ([v2.RandomErasing()], "RandomErasing", "scale"),
        ([CENTRED[0], v1.RandomErasing(value="random"), CENTRED[1]], "RandomErasing", "after Norm"),
        ([v2.SanitizeBoundingBoxes(min_area=9)], "SanitizeBoundingBoxes", "min_area"),
        ([v2.ConvertBoundingBoxFormat("XYWH")], "ConvertBoundingBoxFormat", "XYXY"),
    ],
)
def test_refusals_name_the_step(unit, steps, name, words):
    with pytest.raises(Unconvertible, match=f"^{name} .*{words}") as caught:
        reader.Dataset(unit, augment=v1.Compose(steps))
    assert pickle.loads(pickle.dumps(caught.value)).step == name


def test_a_fill_that_instance_masks_cannot_take(shapes):
    with pytest.raises(Unconvertible, match="Pad would fill masks with 114"):
        reader.Dataset(shapes, augment=v2.Pad(2, 114))


@pytest.mark.parametrize("normalize", [False, "imagenet"])
def test_two_scales(unit, normalize):
    with pytest.raises(ValueError, match="Normalize decides the scale"):
        reader.Dataset(unit, augment=CENTRED, normalize=normalize)


def test_a_transform_that_would_normalize_again(unit):
    with pytest.raises(ValueError, match="normalize twice"):
        reader.Dataset(unit, transform=CENTRED[1]).augmented(CENTRED)


@pytest.mark.parametrize("parts", [1, 2], ids=["alone", "in a mixture"])
def test_a_jpeg_is_shrunk_from_its_full_size(tmp_path, parts):
    (tmp_path / "photos").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    Image.fromarray(noise).resize((200, 160), Image.NEAREST).save(tmp_path / "photos/a.jpg")
    source = {"type": "folder", "root": str(tmp_path / "photos")}
    packer.build({"source": source, "storage": "jpeg"}, pack := tmp_path / "a.pack")
    pipeline = v1.Compose([v1.Resize(37), v1.PILToTensor()])
    datasets = [reader.Dataset(pack, ["image"], pipeline) for _ in range(parts)]
    dataset = reader.Mixture(datasets) if parts > 1 else datasets[0]
    expected = pipeline(Image.open(tmp_path / "photos/a.jpg"))
    assert (dataset[0]["image"].int() - expected).abs().max() <= 1


def test_a_turned_box_ignores_masks_that_are_not_read(shapes):
    turn = v2.RandomRotation((5, 5))
    plain, turned = (reader.Dataset(shapes, ["image", "boxes"], step)[1] for step in (None, turn))
    boxes = tv_tensors.BoundingBoxes(plain["boxes"], format="XYXY", canvas_size=(48, 64))
    assert len(boxes)
    torch.testing.assert_close(turned["boxes"], turn(boxes).data, atol=1e-3, rtol=0)
