"""A pair whose smaller member was made by dividing the size and rounding down."""

import numpy as np
import pytest
from augmenting import assert_within, photo, resized, samples_of, written
from support import noise

import reader
from reader.format.pairs import covered_size

EXACT = [
    [reader.RandomCrop(32)],
    [reader.CenterCrop(31)],
    [reader.RandomFlip(0.5, 0.5)],
    [reader.RandomApply([reader.RandomFlip(1)])],
    [reader.RandomRot90(), reader.RandomCrop(32), reader.RandomFlip()],
    [reader.RandomCrop(32, padding=9)],
]


def pair(size, factor):
    """Each pixel of `lr` fills a square of `hr`, whose remainder is white."""
    lr = noise(size[0] // factor, size[1] // factor, 3)
    hr = np.full((*size, 3), 255, np.uint8)
    hr[: len(lr) * factor, : lr.shape[1] * factor] = lr.repeat(factor, 0).repeat(factor, 1)
    return {"lr": lr, "hr": hr}


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("steps", EXACT, ids=repr)
@pytest.mark.parametrize(
    ("factor", "sizes"),
    [(4, [(511, 510)]), (2, [(81, 70), (90, 95)]), (3, [(101, 100), (120, 120), (99, 104)])],
)
def test_crops_flips_and_turns_line_up(tmp_path, factor, sizes, steps, resident):
    pack = written(tmp_path, [pair(size, factor) for size in sizes])
    for sample in samples_of(pack, steps, [*range(len(sizes))] * 4, resident=resident):
        assert np.array_equal(sample["hr"], sample["lr"].repeat(factor, 0).repeat(factor, 1))


@pytest.mark.parametrize("step", [reader.RandomResizedCrop(20), reader.RandomRotation(40)])
def test_blending_moves_are_those_of_a_pair_with_no_remainder(tmp_path, step):
    whole = pair((163, 202), 4)
    cut = whole | {"hr": whole["hr"][:160, :200]}
    got, expected = (samples_of(written(tmp_path, [p]), [step], [0] * 6) for p in (whole, cut))
    for ours, theirs in zip(got, expected, strict=True):
        assert np.array_equal(ours["hr"], theirs["hr"])


def test_a_rescaled_whole_picture_keeps_its_ratio(tmp_path):
    hr = photo(250, 250)
    pack = written(tmp_path, [{"lr": resized(hr, 100, 100), "hr": hr}])
    assert_within(samples_of(pack, [reader.CenterCrop(20)])[0]["hr"], hr[100:150, 100:150], 0)
    assert_within(samples_of(pack, [reader.RandomFlip(1)])[0]["hr"], hr[:, ::-1], 0)


def test_the_rule():
    sizes = [(511, 510), (512, 508), (511, 255), (128, 127), (100, 100)]
    assert covered_size(sizes, (127, 127)).tolist() == [[508, 508], *map(list, sizes[1:])]
