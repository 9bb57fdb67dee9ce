"""Finds the signatures that lie close together, with a bounded amount of work for each.

A signature's key says on which side of 64 random planes it lies, so close signatures mostly share
the start of their keys. Sorted by key, each is compared with the few beside it. Several rounds with
other planes make up for the pairs that an early plane parts.
"""

import numpy as np

from packer.commands.duplicates.likeness import LEAST_COSINE

_ROUNDS = 24
_SHARED_BITS = 14  # a neighbour that shares fewer is not even compared
_REACH = 4  # places to each side
_KEPT = 24  # neighbours of each signature
_AT_ONCE = 8192


def neighbours(queries: np.ndarray, known: np.ndarray | None = None) -> tuple[np.ndarray, int]:
    """(N, 2) rows of `queries` and of `known` that are close, and how many were compared.

    Without `known`, the queries are searched among themselves.
    """
    alone, known = known is None, queries if known is None else known
    codes, cosines, compared = np.zeros(0, np.int64), np.zeros(0, np.float32), 0
    rng = np.random.default_rng(0)
    for _ in range(_ROUNDS if len(queries) and len(known) else 0):
        planes = rng.standard_normal((queries.shape[1], 64), np.float32)
        keys = _keys(known, planes)
        order = np.argsort(keys, kind="stable")
        query_keys = keys if alone else _keys(queries, planes)
        places = np.argsort(order) if alone else keys[order].searchsorted(query_keys)
        found = [(codes, cosines)]
        for step in range(-_REACH, _REACH + alone):
            beside = order[(places + step) % len(known)]
            near = (query_keys ^ keys[beside]) >> np.uint64(64 - _SHARED_BITS) == 0
            rows = np.flatnonzero(near & (beside != np.arange(len(query_keys)) if alone else True))
            compared += len(rows)
            for start in range(0, len(rows), _AT_ONCE):
                some = rows[start : start + _AT_ONCE]
                cosine = np.einsum("ij,ij->i", queries[some], known[beside[some]])
                close = cosine >= LEAST_COSINE
                found.append(((some * len(known) + beside[some])[close], cosine[close]))
        codes, cosines = map(np.concatenate, zip(*found, strict=True))
        codes, cosines = _closest(codes, cosines, len(known))
    return np.transpose(np.divmod(codes, max(len(known), 1))), compared


def _keys(signatures: np.ndarray, planes: np.ndarray) -> np.ndarray:
    return np.packbits(signatures @ planes > 0, axis=1).view(">u8")[:, 0].astype(np.uint64)


def _closest(codes: np.ndarray, cosines: np.ndarray, known: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, and only the closest of each query. A code is `query * known + neighbour`."""
    codes, firsts = np.unique(codes, return_index=True)
    queries, cosines = codes // known, cosines[firsts]
    order = np.lexsort((-cosines, queries))
    kept = order[np.arange(len(order)) - queries.searchsorted(queries) < _KEPT]
    return codes[kept], cosines[kept]
