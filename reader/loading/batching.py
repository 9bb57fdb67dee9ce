"""Makes one batch of any map-style dataset for the `Loader`, and says which sample failed."""

from typing import Any

import numpy as np
import torch

from reader.arguments import MapDataset
from reader.batches.arranging import arranged, shapes_of
from reader.batches.backend import Backend
from reader.batches.collation import Batch, as_clips, stack
from reader.batches.joining import can_join, joined
from reader.batches.memory import Memory
from reader.batches.pictures import UNWRITTEN, Parts
from reader.datasets.base import Request
from reader.datasets.covering import covering
from reader.datasets.routes import Route, routes
from reader.errors import PackError
from reader.format.manifest import Field
from reader.loading.options import Collate
from reader.loading.seeding import seed_generators
from reader.loading.tuples import as_collated, as_fields
from reader.ragged import Ragged

Array = np.ndarray


def make_batch(
    dataset: MapDataset, request: Request, backend: Backend, scratch: Memory | None = None,
    collate: Collate | None = None,
) -> Batch:  # fmt: skip
    """With `scratch`, as under `workers`: samples are read there together, and each is seeded."""
    found, layout = list(routes(dataset, request.indices)), backend.layout
    if size := request.size:
        found = [route._replace(dataset=covering(route.dataset, size)) for route in found]
    if collate:
        return as_collated(collate(_samples(found, request, backend, scratch)))
    with backend.making():
        clip, *others = {route.dataset._clip for route in found}
        if not others and not any(route.dataset._by_sample for route in found):
            try:
                parts = [
                    base._read(base._keyed(request.part(places, rows)), backend.memory)
                    for base, rows, places in found
                ]
                if can_join(parts, layout):
                    batch = joined(parts, [_frames(route.places, clip) for route in found])
                    batch |= _valid_sizes(batch, found) if layout.pad else {}
                    return as_clips(backend.finish(batch), clip)
            except Exception:
                _samples(found, request, backend, scratch, alone=True)  # may blame one
                raise
        samples = _samples(found, request, backend, scratch)
        if any(route.dataset._overridden for route in found):
            samples = [as_fields(sample) for sample in samples]
        batch = stack(samples, backend.memory if scratch else None)
        pictures = _pictures(batch, found)
        if layout.pad and not pictures:
            raise PackError("pad needs one of reader's datasets, which tell what is a picture")
        batch |= _valid_sizes(batch, found) if layout.pad else {}
        batch |= {name: arranged(batch[name], field, layout) for name, field in pictures.items()}
        return backend.finish(batch)


def _frames(places: Array, clip: int | None) -> Array:
    """The places of the samples' rows, where a sample is a clip."""
    return (places[:, None] * clip + np.arange(clip)).ravel() if clip else places


def _samples(
    found: list[Route], request: Request, backend: Backend, scratch: Memory | None,
    alone: bool = False,
) -> list[Any]:  # fmt: skip
    """The batch sample by sample, each after its dataset's transform."""
    plain, samples = backend.for_transforms(scratch), [None] * len(request.indices)
    for dataset, rows, places in found:
        groups = [slice(None)] if scratch else dataset._groups(len(rows))
        for group in [slice(i, i + 1) for i in range(len(rows))] if alone else groups:
            try:
                read = dataset._samples(request.part(places[group], rows[group]), plain)
            except Exception as error:
                if scratch and not alone:
                    _samples(found, request, backend, scratch, alone=True)
                raise _with_indices(error, request.indices[places[group]].tolist()) from error
            for place in places[group].tolist():
                if scratch:
                    seed_generators(int(request.keys[place]))
                try:
                    samples[place] = next(read)
                except Exception as error:
                    raise _with_indices(error, [int(request.indices[place])]) from error
    return samples


def _pictures(batch: Batch, found: list[Route]) -> dict[str, Field]:
    """The keys that hold images or masks. A transform may have put anything under them."""
    fields = {k: v for route in found for k, v in route.dataset._returned.items()}
    return {
        name: field
        for name, field in fields.items()
        if (field.has_pixels or field.kind == "instance_masks")
        and isinstance(batch.get(name), (*UNWRITTEN, torch.Tensor, Ragged))
    }


def _valid_sizes(batch: Batch, found: list[Route]) -> Batch:
    """The sizes before padding: of the smallest picture, and of each image if there are several."""
    pictures, sizes = _pictures(batch, found), {}
    for name, field in pictures.items():
        value = batch[name]
        shapes = Parts.of(value).shapes if isinstance(value, UNWRITTEN) else shapes_of(value)
        sizes[name] = shapes[:, -2 - field.is_volume :].copy()
    images = [name for name, field in pictures.items() if field.kind == "image"]
    added = {f"{name}_valid_size": sizes[name] for name in images if len(images) > 1}
    if sizes:  # a stored valid_size would not count from the corner after a border or a transform
        added["valid_size"] = min(sizes.values(), key=lambda sides: sides.prod(axis=1).sum()).copy()
    return added


def _with_indices(error: Exception, indices: list[int]) -> Exception:
    message = (
        f"{f'sample {indices[0]}' if len(indices) == 1 else f'one of samples {indices}'}: {error}"
    )
    try:
        return type(error)(message)
    except Exception:  # its constructor wants other arguments
        return PackError(f"{message} ({type(error).__name__})")
