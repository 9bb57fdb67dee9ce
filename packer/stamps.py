"""A stamp is a hash of all that goes into a shard file. Equal stamps mean equal contents."""

import msgspec
import xxhash

# Part of every stamp. Raise it whenever the same input would give other shard contents.
PIPELINE = 1

# Raise one of these when only the files of one format, or the annotations of one source, would
# give other contents. One that is not listed is at version 1, which adds nothing to a stamp.
DECODER_VERSIONS = {"dicom": 2, "metaimage": 2, "tiff": 2}  # by `Header.format`
SOURCE_VERSIONS: dict[str, int] = {}  # by the source's type


def stamp_of(*inputs: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode([PIPELINE, *inputs]))
