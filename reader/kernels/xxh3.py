"""XXH3-64 with a seed, after its specification, for more than 16 bytes.

A kernel cannot call the `xxhash` library, against which this is tested. In the kernel, a picture is
hashed just before it is read, so its bytes come from memory only once.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from reader.kernels.elements import Element
from reader.kernels.intrinsics import Builder, Context, Intrinsic, Signature, Type, Value, Values
from reader.kernels.jit import helper, routine
from reader.kernels.pointers import address_of, pointer
from reader.kernels.streaming import AHEAD
from reader.kernels.vectors import load, picker, prefetch, store

U = np.uint64
SHORTEST, ROOM = 17, 256  # bytes
_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
        "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
        "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
        "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
        "eac5ac8334d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e"
        "2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
    ),
    U,
).copy()
_PRIME, _PRIME_32, _MIXER = U(0x9E3779B185EBCA87), U(0x9E3779B1), U(0x165667919E3779F9)
_START = np.array([
    0xC2B2AE3D, _PRIME, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x85EBCA77,
    0x27D4EB2F165667C5, _PRIME_32,
], U)  # fmt: skip
_SWAPPED = picker(lane ^ 1 for lane in range(8))


@intrinsic
def _folded(_context: Context, first: Type, second: Type) -> Intrinsic:
    """The two halves of a product of 128 bits, joined by exclusive or."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        wide, kind = ir.IntType(128), args[0].type
        product = builder.mul(*(builder.zext(argument, wide) for argument in args))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), kind)

    return types.uint64(types.uint64, types.uint64), generate


@routine
def xxh3(address: int, size: int, seed: int, room: int) -> np.uint64:
    """`room` is the address of ROOM spare bytes."""
    total, secret = U(size) * _PRIME, address_of(_SECRET)
    if size > 240:
        for k in range(len(_SECRET)):
            pointer(room, U)[k] = _SECRET[k] + U(-seed if k & 1 else seed)
        store(room + 192, _accumulated(address, size, room))
        for k in range(4):
            total += _mixed(room + 192 + 16 * k, room + 11 + 16 * k, 0)
    elif size > 128:
        for k in range(size // 16):
            total = _avalanche(total) if k == 8 else total
            total += _mixed(address + 16 * k, secret + 16 * k - 125 * (k >= 8), seed)
        total = _avalanche(total) if size < 144 else total
        total += _mixed(address + size - 16, secret + 119, seed)
    else:
        for k in range((size + 31) // 32):
            total += _mixed(address + 16 * k, secret + 32 * k, seed)
            total += _mixed(address + size - 16 - 16 * k, secret + 32 * k + 16, seed)
    return _avalanche(total)


@helper
def _mixed(address: int, secret: int, seed: int) -> np.uint64:
    data, key = pointer(address, U), pointer(secret, U)
    return _folded(data[0] ^ (key[0] + U(seed)), data[1] ^ (key[1] - U(seed)))


@helper
def _avalanche(total: np.uint64) -> np.uint64:
    total = (total ^ total >> U(37)) * _MIXER
    return total ^ total >> U(32)


@helper
def _accumulated(address: int, size: int, secret: int) -> Element:
    sums, whole = load(address_of(_START), U, 8), (size - 1) // 1024 * 1024
    for block in range(address, address + whole, 1024):
        for stripe in range(16):
            prefetch(block + 64 * stripe + 2 * AHEAD)
            sums = sums + _stripe(block + 64 * stripe, secret + 8 * stripe)
        sums = (sums ^ sums >> 47 ^ load(secret + 128, U, 8)) * _PRIME_32
    for stripe in range((size - 1 - whole) // 64):
        sums = sums + _stripe(address + whole + 64 * stripe, secret + 8 * stripe)
    return sums + _stripe(address + size - 64, secret + 121)


@helper
def _stripe(address: int, secret: int) -> Element:
    data = load(address, U, 8)
    keyed = data ^ load(secret, U, 8)
    return _SWAPPED(data) + (keyed & 0xFFFFFFFF) * (keyed >> 32)
