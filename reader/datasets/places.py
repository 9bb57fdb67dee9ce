"""Where a dataset's samples are stored, through any subsets, concatenations and mixtures."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reader.datasets.dataset import Dataset
from reader.datasets.mixture import Mixture
from reader.datasets.routes import Route, routes


def stored_rows(dataset: Any, asker: str, roughly: bool = False) -> Iterator[Route]:
    """A route to each `Dataset`. `roughly` takes a sample that a mixture draws for a neighbour."""
    for base, rows, places in routes(dataset, np.arange(len(dataset))):
        inner = [Route(base, rows, np.arange(len(rows)))]
        if isinstance(base, Mixture):
            inner = list(base._routes(rows, rows.view(np.uint64) if roughly else None).values())
        for route in inner:
            if not isinstance(route.dataset, Dataset):
                raise TypeError(
                    f"{asker} takes a reader.Dataset, or a split or a Mixture of such, not "
                    f"{route.dataset!r}"
                )
            yield route._replace(places=places[route.places])
