"""Random numbers and permutations as pure functions of keys: nothing is stored or shared."""

from typing import Any

import numpy as np
import xxhash

from reader.kernels.jit import Array, helper, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key_of(*parts: object) -> np.uint64:
    """One key from a seed, an epoch and the like. Unlike a sum, it keeps them apart."""
    return np.uint64(xxhash.xxh3_64_intdigest(" ".join(map(str, parts)).encode()))


@helper
def _mix(x: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@helper
def subkey(key: np.uint64, number: int) -> np.uint64:
    mixed: np.uint64 = _mix(_mix(np.uint64(key)) + np.uint64(number + 1) * _GOLDEN)
    return mixed


@helper
def branch_of(key: int, number: int) -> Any:
    """An independent key for the same sample."""
    return np.int64(subkey(key, -2 - number))


@helper
def unit(key: Any, number: int) -> float:
    """The key's `number`-th number in [0, 1)."""
    return (subkey(key, number) >> np.uint64(11)) * 2.0**-53


@kernel("(u8, i8[::1])")
def keys_at(key: np.uint64, positions: Array) -> Array:
    keys = np.empty(len(positions), np.uint64)
    for i in range(len(positions)):
        keys[i] = subkey(key, positions[i])
    return keys


@kernel("(u8[::1], i8)")
def branch(keys: Array, number: int) -> Array:
    """Independent keys for the same samples."""
    branched = np.empty_like(keys)
    for i in range(len(keys)):
        branched[i] = subkey(keys[i], -2 - number)
    return branched


@kernel("(u8[::1], i8)")
def uniform(keys: Array, count: int) -> Array:
    """(samples, count) numbers in [0, 1)."""
    numbers = np.empty((len(keys), count))
    for i in range(len(keys)):
        for k in range(count):
            numbers[i, k] = unit(keys[i], k)
    return numbers


@helper
def beta(key: int, alpha: float) -> float:
    """A number from Beta(alpha, alpha): the share of one of two gamma numbers."""
    apart = _log_gamma(subkey(key, -1), alpha) - _log_gamma(subkey(key, -2), alpha)
    return 1 / (1 + np.exp(apart))


@helper
def _log_gamma(key: np.uint64, alpha: float) -> float:
    """Marsaglia and Tsang's method for alpha + 1, lowered to alpha by a uniform factor."""
    d, k = alpha + 2 / 3, 1
    while True:
        x = np.sqrt(-2 * np.log(1 - unit(key, k))) * np.cos(2 * np.pi * unit(key, k + 1))
        root = 1 + x / np.sqrt(9 * d)
        v = root * root * root
        if v > 0 and np.log(1 - unit(key, k + 2)) < x * x / 2 + d - d * v + d * np.log(v):
            return np.log(d * v) + np.log(1 - unit(key, 0)) / alpha
        k += 3


@kernel("(i8[::1], i8, u8)")
def permute(positions: Array, size: int, key: np.uint64) -> Array:
    """Where a keyed permutation of range(size) sends `positions`, which must lie in that range.

    A Feistel network permutes the next power of two; values past `size` go through it again.
    """
    bits = 6
    while 1 << bits < size:
        bits += 1
    low_bits = bits // 2
    low_mask, high_mask = (1 << low_bits) - 1, (1 << (bits - low_bits)) - 1
    keys = np.empty(8 if bits < 12 else 4, np.uint64)
    for k in range(len(keys)):
        keys[k] = subkey(key, k)
    result = positions.copy()
    pending = np.arange(len(positions))
    count = len(positions)
    while count:  # all samples advance together, so that their multiplications overlap
        left = 0
        for n in range(count):
            i = pending[n]
            low, high = result[i] & low_mask, result[i] >> low_bits
            for k in range(0, len(keys), 2):
                high = (high + np.int64(_mix(keys[k] + np.uint64(low)))) & high_mask
                low = (low + np.int64(_mix(keys[k + 1] + np.uint64(high)))) & low_mask
            result[i] = high << low_bits | low
            pending[left] = i
            left += result[i] >= size
        count = left
    return result
