"""Seeds the global generators that a user's code draws from, for one sample at a time."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_generators(key: int) -> None:
    """All three are Mersenne Twisters, so each is seeded in another form to keep them apart."""
    random.seed(key)
    np.random.seed([key & 0xFFFFFFFF, key >> 32, 1])
    torch.default_generator.manual_seed(key)  # torch.manual_seed would seed every GPU too


@contextmanager
def generators_restored() -> Iterator[None]:
    states = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
