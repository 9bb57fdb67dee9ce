"""`kernels.remaps` in torch: where each pixel of a remapped layer lies in its source."""

from collections.abc import Callable

import numpy as np
import torch

from reader.kernels import remaps
from reader.kernels.remaps import Remap

Array = np.ndarray
Tensor = torch.Tensor
Read = Callable[[Array, np.dtype], Array]  # the records at some addresses


def widest_float(device: torch.device) -> torch.dtype:
    """Apple's GPUs, among others, have no float64."""
    return torch.float64 if device.type in ("cpu", "cuda") else torch.float32


def per_sample(values: Array, like: Tensor) -> Tensor:
    """(B, 1, 1), on the device."""
    dtype = widest_float(like.device) if values.dtype == np.float64 else None
    return torch.tensor(values.copy(), dtype=dtype, device=like.device)[:, None, None]


def remapped(
    read: Read, layers: Array, sizes: Array, y: Tensor, x: Tensor
) -> tuple[list[Tensor], Tensor]:
    """The x and the y in sources of these `sizes`, and whether they lie within those."""
    each = []
    for layer, remap, size in zip(layers, read(layers["remap"], Remap.dtype), sizes, strict=True):
        scale, centres = (
            x.new_tensor(layer["reach"][:2].copy()),
            torch.stack([x + 0 * y, y + 0 * x], -1),
        )
        if remap["kind"] == remaps.PERSPECTIVE:
            back = x.new_tensor(remap["back"][:3].copy())
            at = centres / scale @ back[:2] + back[2]
            each.append((at[..., :2] / at[..., 2:] * scale).where(at[..., 2:] > 1e-9, -1))
        elif remap["kind"] == remaps.ELASTIC:
            each.append(centres + _shifts(read, remap, centres / scale) * scale)
        else:
            at = centres.floor() + x.new_tensor(layer["matrix"][3, :2].copy())
            each.append(_folded(int(remap["kind"]), at, x.new_tensor(size[::-1].copy())) + 0.5)
    places = torch.stack(each)
    seen = ((places >= 0) & (places < per_sample(sizes[:, ::-1], x))).all(-1)
    return list(places.unbind(-1)), seen


def _shifts(read: Read, remap: np.void, places: Tensor) -> Tensor:
    columns, rows, _ = map(int, remap["nodes"])
    lattice = read(remap["lattice"][None], np.dtype([("", "f4", (2, rows, columns))]))["f0"]
    nodes = (places - 0.5) / remap["spacing"] / places.new_tensor([columns - 1, rows - 1])
    shifts = torch.nn.functional.grid_sample(
        places.new_tensor(lattice), 2 * nodes[None] - 1, padding_mode="border", align_corners=True
    )
    return shifts[0].permute(1, 2, 0)


def _folded(kind: int, at: Tensor, size: Tensor) -> Tensor:
    if kind == remaps.EDGE:
        return at.clamp(min=0).minimum(size - 1)
    repeats_edge = int(kind == remaps.SYMMETRIC)
    period = (2 * (size - 1 + repeats_edge)).clamp(min=1)
    return torch.where(at % period < size, at % period, period - repeats_edge - at % period)
