"""`per_batch` and `label_smoothing`."""

import numpy as np
import pytest
import torch
from augmenting import assert_distributed_alike, assert_share, batch_of, written

import reader

CLASSES = 4


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """A sample of class n has the level 60 n."""
    samples = [{"image": np.full((16, 16), 60 * n, np.uint8), "label": n} for n in range(CLASSES)]
    return written(tmp_path_factory.mktemp("flat"), samples, {"label": {"kind": "label"}})


def epochs(pack, steps, count=300, **options):
    dataset = reader.Dataset(pack, augment=steps, normalize=False)
    loader = reader.Loader(dataset, CLASSES, **{"threads": 0, "seed": 3} | options)
    return [batch for _ in range(count) for batch in loader]


def test_a_batch_has_one_weight_from_the_beta_distribution(pack):
    own = torch.stack(
        [b["label"].diag() for b in epochs(pack, [reader.MixUp(0.8, per_batch=True)])]
    )
    assert (own == own[:, :1]).all()
    assert_distributed_alike(own[:, 0].numpy(), np.random.default_rng(0).beta(0.8, 0.8, 5000))


def test_a_batch_has_one_rectangle(pack):
    batches = epochs(pack, [reader.CutMix(per_batch=True)], 20)
    levels = 60 * torch.arange(CLASSES).view(-1, 1, 1, 1)
    pasted = torch.stack([batch["image"] != levels for batch in batches])
    assert (pasted == pasted[:, :1]).all()
    assert len(pasted.unique(dim=0)) > 10


def test_a_batch_has_one_choice_whose_step_still_draws_for_each_sample(pack):
    steps = [reader.ColorJitter((0.1, 0.9)), reader.RandomInvert(1)]
    batches = epochs(pack, [reader.RandomChoice(steps, [3, 1], per_batch=True)])
    levels = torch.stack([batch["image"][:, 0, 0, 0] for batch in batches]).long()
    inverted = levels[:, 0] == 255
    assert_share(inverted.numpy(), 0.25)
    assert (levels[inverted] == 255 - 60 * torch.arange(CLASSES)).all()
    factors = levels[~inverted, 1:] / (60 * torch.arange(1, CLASSES))
    assert factors.max() < 0.91
    assert factors.std(dim=1).mean() > 0.1


def test_batch_draws_follow_from_the_seed_and_the_epoch(pack):
    both = [reader.MixUp(per_batch=True), reader.CutMix(per_batch=True)]
    steps = [reader.RandomChoice(both, per_batch=True)]
    first, threaded, other = (
        torch.stack([batch["label"] for batch in epochs(pack, steps, 6, **options)])
        for options in ({}, {"threads": 2}, {"seed": 4})
    )
    assert torch.equal(first, threaded)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("step", [reader.MixUp, reader.CutMix])
def test_smoothed_labels_give_the_loss_that_torch_smooths(pack, step):
    """Also those of samples that are left unmixed, as in timm."""
    plain, smooth = (
        batch_of(pack, [reader.RandomApply([step(label_smoothing=share)])], [0, 1, 2, 3] * 4)[
            "label"
        ]
        for share in (0, 0.1)
    )
    assert (plain == 1).any()
    logits, loss = torch.randn(16, CLASSES), torch.nn.functional.cross_entropy
    expected = loss(logits, plain, label_smoothing=0.1, reduction="none")
    torch.testing.assert_close(loss(logits, smooth, reduction="none"), expected)


def test_labels_are_smoothed_by_one_share(pack, tmp_path):
    steps = [reader.MixUp(label_smoothing=0.1), reader.CutMix()]
    for augment in (steps, [reader.RandomChoice(steps)]):
        with pytest.raises(reader.PackError, match="label_smoothing"):
            reader.Dataset(pack, augment=augment)
    scores = written(tmp_path, [{"image": np.zeros((4, 4), np.uint8), "label": 0.5}])
    with pytest.raises(reader.PackError, match="smooths only a 'label' that is one class"):
        reader.Dataset(scores, augment=steps[:1])
