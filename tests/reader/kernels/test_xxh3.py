import numpy as np
import xxhash
from support import noise

from reader.kernels import jit, xxh3


def test_the_kernels_hash_is_the_librarys():
    hashed = jit.kernel()(lambda *arguments: xxh3.xxh3(*arguments))
    data, room = noise(70_000), np.empty(xxh3.ROOM, np.uint8)
    for size in [*range(xxh3.SHORTEST, 1100), 2047, 2048, 2049, 65_536]:
        expected = xxhash.xxh3_64_intdigest(data[1 : size + 1], seed=3 * size)
        assert hashed(data.ctypes.data + 1, size, 3 * size, room.ctypes.data) == expected
