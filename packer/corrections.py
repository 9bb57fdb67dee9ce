"""Kinds of input that a released version packed wrongly, and that a build must therefore redo.

A format names its corrections in a file's `Header`, and they enter the stamp of each shard that
holds the file. A source names its own to its context. All other shards keep their stamps.
"""

CORRECTIONS: dict[str, str] = {
    # Formats
    # Sources
}
