"""Mutated input is accepted or refused, and never crashes."""

import fuzz
import pytest


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_short_fuzz(target, tmp_path):
    outcomes = fuzz.run(target, 150, 0, tmp_path)
    assert outcomes["refused"] > 0
    assert outcomes["accepted"] > 0
