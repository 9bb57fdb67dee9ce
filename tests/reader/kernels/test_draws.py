"""Keyed permutations."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reader.kernels.draws import permute


@given(st.integers(1, 20_000), st.integers(0, 2**64 - 1))
def test_a_shuffle_is_a_permutation(size, key):
    assert np.array_equal(np.sort(permute(np.arange(size), size, np.uint64(key))), np.arange(size))


def test_a_shuffle_is_even():
    firsts = [permute(np.arange(2), 10, np.uint64(key)) @ [10, 1] for key in range(18_000)]
    counts = np.unique(firsts, return_counts=True)[1]
    assert (len(counts), counts.min() > 140, counts.max() < 260) == (90, True, True)
