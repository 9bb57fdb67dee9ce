"""A stamp is a hash of all that goes into a shard file. Equal stamps mean equal contents."""

import msgspec
import xxhash

# Part of every stamp. Raise it whenever the same input would give other shard contents.
PIPELINE = 1


def stamp_of(*inputs: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode([PIPELINE, *inputs]))
