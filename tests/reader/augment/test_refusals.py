"""A bad argument, or a step that does not suit the pack, is named before anything is read."""

import numpy as np
import pytest
import torch
from augmenting import batch_of, photo, scene, written

import reader

FLIP, NAN = reader.RandomFlip(), float("nan")
BAD_SIZES = [0, -3, 2.5, "8", (1, 2, 3, 4), (4, 0), (), NAN]
BAD_CHANCES = [-0.1, 1.1, "half", None, NAN, (0.5,)]
BAD_FILLS = ["red", NAN, (), (1, None, 3)]
BAD_RANGES = [(2, 1), (-1, 1), (0.1, 0.2, 0.3), "ab", (NAN, 1)]
# For each step: good arguments, and the bad values of each argument.
ARGUMENTS = {
    "Resize": ({"size": 8}, {"size": [*BAD_SIZES, None], "max_size": [7, 9.5, "9"]}),
    "RandomShortestSize": ({"min_size": 8}, {"min_size": [0, [], [8, 2.5]], "max_size": [0, 1.5]}),
    "ScaleJitter": ({"target_size": 8}, {"target_size": BAD_SIZES, "scale_range": BAD_RANGES}),
    "RandomCrop": (
        {"size": 8},
        {
            "size": BAD_SIZES,
            "padding": [-1, 1.5, (1, 2, 3), "1", np.array([1, 2, 3])],
            "fill": BAD_FILLS,
            "foreground": BAD_CHANCES,
        },
    ),
    "CenterCrop": ({"size": 8}, {"size": BAD_SIZES, "fill": BAD_FILLS}),
    "RandomResizedCrop": (
        {"size": 8},
        {"size": BAD_SIZES, "scale": BAD_RANGES, "ratio": BAD_RANGES},
    ),
    "RandomAffine": (
        {"degrees": 5},
        {
            "degrees": [-5, (3, 1), None, "5"],
            "translate": [0.1, (0.1, 2), (-0.1, 0)],
            "scale": [*BAD_RANGES, (0, 1), 2],
            "shear": [-5, 90, (1, 2, 3), (0, 1, 3, 2)],
            "fill": BAD_FILLS,
            "size": BAD_SIZES,
        },
    ),
    "RandomRotation": ({"degrees": 5}, {"degrees": [-5, NAN, (1, 2, 3)], "fill": BAD_FILLS}),
    "RandomRot90": ({}, {"p": BAD_CHANCES}),
    "RandomFlip": ({}, {"p": BAD_CHANCES, "vertical": BAD_CHANCES}),
    "RandomHorizontalFlip": ({}, {"p": BAD_CHANCES}),
    "RandomVerticalFlip": ({}, {"p": BAD_CHANCES}),
    "ColorJitter": (
        {},
        {
            **{name: [-1, *BAD_RANGES] for name in ("brightness", "contrast", "saturation")},
            "hue": [0.6, -0.1, (-0.6, 0)],
            "fields": [[], 3, [3]],
        },
    ),
    "RandomGrayscale": ({}, {"p": BAD_CHANCES}),
    "RandomSolarize": ({"threshold": 9}, {"threshold": [-1, None], "p": BAD_CHANCES}),
    "RandomGamma": ({}, {"gamma": [*BAD_RANGES, (0, 1)]}),
    "GaussianBlur": (
        {"kernel_size": 3},
        {"kernel_size": [4, (3, 2), *BAD_SIZES], "sigma": [0, *BAD_RANGES]},
    ),
    "GaussianNoise": ({}, {"mean": [NAN, None], "sigma": [-1, (0.1, 0.2)]}),
    "RandomErasing": (
        {},
        {"p": BAD_CHANCES, "scale": [(0, 2), *BAD_RANGES], "ratio": BAD_RANGES, "value": BAD_FILLS},
    ),
    "TrivialAugmentWide": ({}, {"num_magnitude_bins": [1, 2.5], "fill": BAD_FILLS}),
    "RandAugment": ({}, {"num_ops": [-1, 1.5], "magnitude": [-1, 31, 2.5]}),
    "RandomApply": ({"steps": [FLIP]}, {"steps": [[], [abs], None], "p": BAD_CHANCES}),
    "RandomChoice": ({"steps": [FLIP, FLIP]}, {"p": [[1], [0, 0], [-1, 2], 0.5]}),
    "Views": ({}, {"a": [[abs], 3, [reader.Views(b=[])]]}),
    "Mosaic": ({"size": 8}, {"size": BAD_SIZES, "p": BAD_CHANCES, "fill": BAD_FILLS}),
    "MixUp": ({}, {"alpha": [0, -1, None], "num_classes": [0, 2.5]}),
    "CutMix": ({}, {"alpha": [0, -1, None], "num_classes": [0, 2.5]}),
    "CleanInstances": ({}, {"min_size": [-1, None], "min_visible": BAD_CHANCES}),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_bad_argument_names_the_step(name):
    good, bad = ARGUMENTS[name]
    for key, values in bad.items():
        for value in values:
            with pytest.raises((ValueError, TypeError), match=name):
                getattr(reader, name)(**good | {key: value})
                pytest.fail(f"{key}={value!r} was accepted")


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    folder, rgb = tmp_path_factory.mktemp("packs"), photo()
    samples = {
        "rgb": [rgb],
        "gray": [rgb[..., 0]],
        "rgba": [np.dstack([rgb, rgb[..., 0]])],
        "ct": [rgb[..., 0].astype(np.int16)],
        "hdr": [rgb.astype(np.float32)],
        "ragged": [rgb, rgb[1:]],
        "classes": [{"image": rgb, "label": 4}],
        "negative": [{"image": rgb, "label": -1}],
        "pair": [{"low": rgb, "full": rgb}],
        "masked": [{"image": rgb, "mask": rgb[..., 0]}],
        "only a mask": [{"mask": rgb[..., 0]}],
        "scene": [scene(0, 20, 20)],
    }
    return {name: written(folder, listed) for name, listed in samples.items()}


VIEWS = reader.Views(a=[], b=[])


@pytest.mark.parametrize(
    ("pack", "steps", "message"),
    [
        ("gray", reader.RandomGrayscale(), "RandomGrayscale .* 'image' has 1 channel"),
        ("gray", reader.ColorJitter(hue=0.1), "ColorJitter .* RGB"),
        ("rgba", reader.ColorJitter(0.1, hue=0.1), "ColorJitter .* 4 channel"),
        ("ct", reader.RandomSolarize(9), "RandomSolarize .* int16"),
        ("hdr", reader.TrivialAugmentWide(), "TrivialAugmentWide .* float32"),
        ("ct", reader.RandomApply([reader.RandAugment()]), "RandAugment .* int16"),
        ("rgb", reader.RandomSolarize(0.5), "RandomSolarize .* 0 to 255"),
        ("rgb", reader.RandomSolarize(256), "RandomSolarize .* 0 to 255"),
        ("rgb", reader.RandomRotation(5, fill=-1), "RandomRotation has the fill"),
        ("gray", reader.RandomCrop(5, fill=(1, 2, 3)), "RandomCrop has 3 numbers in fill"),
        ("gray", reader.RandomErasing(value=(1, 2)), "RandomErasing has 2 numbers in value"),
        ("pair", reader.GaussianNoise(fields=["lo"]), "GaussianNoise has 'lo' .* low, full"),
        ("masked", reader.GaussianBlur(3, fields=["mask"]), "GaussianBlur has 'mask'"),
        ("only a mask", reader.RandomGamma(), "RandomGamma needs an image"),
        ("rgb", reader.RandomCrop(5, foreground=0.5), "RandomCrop needs a mask"),
        ("rgb", reader.CleanInstances(), "CleanInstances needs boxes"),
        ("ragged", reader.MixUp(), "MixUp needs pictures of one size"),
        ("rgb", [reader.RandomRot90(), reader.CutMix()], "CutMix needs pictures of one size"),
        ("classes", reader.MixUp(num_classes=4), "MixUp needs labels from 0"),
        ("negative", reader.CutMix(), "CutMix needs labels from 0"),
        ("classes", reader.Mosaic(9), "Mosaic .* 'label'"),
        ("masked", reader.MixUp(), "MixUp .* 'mask'"),
        ("scene", reader.CutMix(), "CutMix would hide"),
        ("scene", VIEWS, "Views needs one image"),
        ("pair", VIEWS, "Views needs one image"),
        ("rgb", [VIEWS, VIEWS], "Views can stand only once"),
        ("classes", reader.Views(label=[]), "Views has the name 'label'"),
        ("rgb", [VIEWS, reader.MixUp()], "MixUp does not go with Views"),
        ("gray", reader.Views(a=[], b=[reader.RandomGrayscale()]), "RandomGrayscale"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsuitable_step_is_named(packs, pack, steps, message):
    with pytest.raises(reader.PackError, match=message):
        reader.Dataset(packs[pack], augment=steps)


@pytest.mark.parametrize("crop", [reader.RandomCrop, reader.CenterCrop])
def test_a_crop_that_does_not_fit_points_to_padding(packs, crop):
    dataset = reader.Dataset(packs["ragged"], augment=[crop(40)])
    with pytest.raises(
        reader.PackError, match=f"sample 1: .* pad_if_needed=True to {crop.__name__}"
    ):
        list(reader.Loader(dataset, 2))


def test_what_a_torchvision_user_writes(shapes):
    with pytest.raises(AttributeError, match="From torchvision"):
        reader.Compose([])
    with pytest.raises(TypeError, match=r"RandomResizedCrop takes no antialias=.*From torchvision"):
        reader.RandomResizedCrop(224, antialias=True)
    with pytest.raises(TypeError, match=r"write RandomFlip\(...\)"):
        reader.Dataset(shapes, augment=[reader.RandomFlip])
    with pytest.raises(TypeError, match="augment="):
        reader.Dataset(shapes, [reader.RandomFlip()])
    with pytest.raises(TypeError, match="batch_sampler="):
        list(reader.Loader(reader.Dataset(shapes), sampler=[[0, 1]]))


def test_likely_mistakes_of_unit(shapes):
    with pytest.raises(reader.PackError, match="RandomRotation takes fill in the source's units"):
        reader.Dataset(shapes, augment=[reader.RandomRotation(9, fill=(0.485, 0.456, 0.406))])
    with pytest.raises(reader.PackError, match=r"GaussianNoise .* 25 / 255"):
        reader.Dataset(shapes, augment=[reader.GaussianNoise(sigma=25)])


def test_to_original_takes_nothing_else_for_a_mask(shapes):
    batch = next(iter(reader.Loader(reader.Dataset(shapes), 4)))
    for wrong in torch.ones(5, 6), torch.ones(1, 12, 16):
        with pytest.raises(reader.PackError, match=r"size \(48, 64\), not"):
            reader.to_original(wrong, reader.unbatch(batch)[3])
    with pytest.raises(reader.PackError, match="unbatch"):
        reader.to_original(batch["boxes"], batch)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: reader.RandomAffine(30, scale=(x, x)),
        lambda x: reader.RandomAffine(30, scale=(1 / x, 1 / x)),
        lambda x: reader.ScaleJitter(8, (x, x)),
        lambda x: reader.RandomResizedCrop(8, ratio=(x, x)),
        lambda x: reader.RandomCrop(8, padding=x),
        lambda x: reader.Resize(int(x)),
        lambda x: reader.ColorJitter(x),
        lambda x: reader.GaussianNoise(x),
        lambda x: reader.MixUp(x),
    ],
)
def test_numbers_that_would_overflow(make):
    with pytest.raises(ValueError, match="got"):
        make(1e200)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("count", [1, 2, 60])
def test_extreme_scales_write_every_pixel_or_raise(tmp_path, scale, count):
    pack = written(tmp_path, [np.full((9, 12, 3), 50, np.uint8)])
    steps = [reader.RandomAffine(30, scale=(scale, scale), fill=50)] * count
    if count == 60 and scale < 1:
        with pytest.raises(ValueError, match="milder scales"), np.errstate(all="ignore"):
            batch_of(pack, steps)
    else:
        assert (batch_of(pack, steps, [0] * 8)["image"] == 50).all()


def test_an_array_that_a_move_would_leave_behind(tmp_path):
    samples = [{"image": np.zeros((9, 12, 3), np.uint8), "weights": np.ones((9, 12))}]
    pack = written(tmp_path, samples, {"weights": {"kind": "array"}})
    for step in reader.RandomCrop(4), reader.RandomVerticalFlip():
        with pytest.raises(reader.PackError, match=r"'weights' has the size .* kind"):
            reader.Dataset(pack, augment=step)
    assert reader.Dataset(pack, augment=reader.ColorJitter(0.4))[0]["weights"].shape == (9, 12)


def test_steps_are_values():
    assert reader.RandomVerticalFlip(0.7).p == 0.7
    assert list(reader.Views(center=[], self=[]).views) == ["center", "self"]
    assert reader.RandomApply([reader.MixUp(1)]) == reader.RandomApply([reader.MixUp(1.0)])
    assert reader.RandomVerticalFlip() != reader.RandomHorizontalFlip()
    with pytest.raises(AttributeError, match="size"):
        reader.RandomCrop(4).size = 8
