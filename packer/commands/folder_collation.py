"""Lets torch's default collate take a batch of images as it was made, without stacking it again.

In a worker, that copy into fresh shared memory would take longer than making the images.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map


class _Member(tuple[torch.Tensor, Any]):
    """An (image, target) whose image is `images[place]`."""

    images: torch.Tensor | tuple[()] = ()  # none in one that a `collate_fn` has made
    place = -1

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ((*self,),)


def members_of(images: torch.Tensor, targets: Sequence[Any]) -> list[tuple[torch.Tensor, Any]]:
    members = [_Member(pair) for pair in zip(images, targets, strict=True)]
    for place, member in enumerate(members):
        member.images, member.place = images, place
    return [*members]


def _collated(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """A `collate_fn` may have dropped, added or reordered samples before it calls torch's."""
    images = batch[0].images
    whole = len(batch) == len(images) and all(
        isinstance(one, _Member) and one.images is images and one.place == place
        for place, one in enumerate(batch)
    )
    if not whole:
        return collate([tuple(one) for one in batch], collate_fn_map=collate_fn_map)
    return [images, collate([target for _, target in batch], collate_fn_map=collate_fn_map)]


default_collate_fn_map[_Member] = _collated  # the way to extend it that torch documents
