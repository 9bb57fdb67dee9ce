"""`AutoAugment` against torchvision's."""

import numpy as np
import pytest
import torch
from augmenting import (
    assert_same_batch,
    assert_share,
    box_around,
    photo,
    rows_of,
    samples_of,
    scene,
    written,
)
from PIL import Image
from torchvision.transforms import v2

import reader

PHOTO, FILL = photo(24, 32), (250, 3, 128)


def outcomes(step):
    """Every picture that torchvision's step can give, and its chance."""

    def after(image, name, chance, index):
        magnitudes, signed = step._AUGMENTATION_SPACE[name]
        amount = 0.0 if index is None else float(magnitudes(10, *PHOTO.shape[:2])[index])
        yield image, 1 - chance
        for sign in (1, -1)[: 1 + signed]:
            tie = 3e-4 * name.startswith("Shear")  # between two pixels, ours takes the later
            arguments = name, sign * amount + tie, step.interpolation, step._fill
            yield step._apply_image_or_video_transform(image, *arguments), chance / (1 + signed)

    for first, second in step._policies:
        for half, chance in after(Image.fromarray(PHOTO), *first):
            for image, other in after(half, *second):
                if chance * other:
                    yield np.asarray(image), chance * other / len(step._policies)


@pytest.mark.parametrize("policy", list(v2.AutoAugmentPolicy))
def test_it_gives_torchvisions_pictures_as_often(tmp_path, policy):
    arguments = {"interpolation": v2.InterpolationMode.NEAREST, "fill": FILL}
    pictures, chances = zip(*outcomes(v2.AutoAugment(policy, **arguments)), strict=True)
    steps = [reader.AutoAugment(policy, **arguments)]
    ours = rows_of(written(tmp_path, [PHOTO]), steps, 3000, normalize=False)["image"]
    ours, theirs = ours.permute(0, 2, 3, 1).flatten(1), torch.tensor(np.array(pictures)).flatten(1)
    distinct, which = ours.unique(dim=0, return_inverse=True)
    apart = torch.cdist(distinct.float(), theirs.float(), p=1)[which] / theirs.shape[1]
    assert apart.amin(1).max() < 2  # Pillow rounds down after each of the two
    among = torch.cdist(theirs.float(), theirs.float(), p=1) / theirs.shape[1]
    for drawn, like in zip(among[apart.argmin(1)].T, among, strict=True):
        if (chance := np.dot(like.numpy() < 6, chances)) > 0.01:
            assert_share((drawn < 6).numpy(), chance)


def test_it_takes_a_name_and_runs_in_torch_too(tmp_path):
    pack, step = written(tmp_path, [PHOTO]), reader.AutoAugment("SVHN", interpolation="nearest")
    assert step == reader.AutoAugment(v2.AutoAugmentPolicy.SVHN, interpolation="nearest")
    host, resident = (
        rows_of(pack, [step], 60, normalize=False, resident=on) for on in (False, True)
    )
    assert_same_batch(resident, host, 1)
    with pytest.raises(ValueError, match='policy is "imagenet", "cifar10" or "svhn"'):
        reader.AutoAugment("coco")


def test_boxes_and_masks_go_along(tmp_path):
    pack, moved = written(tmp_path, [scene(0, 60, 80)]), 0
    for sample in samples_of(pack, [reader.AutoAugment("svhn")], [0] * 30, normalize=False):
        moved += (sample["mask"] == 255).any()
        for mask, box, label in zip(
            sample["masks"], sample["boxes"], sample["labels"], strict=True
        ):
            assert np.array_equal(mask, sample["mask"] == label)
            if not (mask[[0, -1]].any() or mask[:, [0, -1]].any()) and mask.sum() > 300:
                assert np.abs(box - box_around(mask)).max() <= 1
    assert moved > 5
