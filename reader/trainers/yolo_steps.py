"""Ultralytics' arguments for augmentation, as our steps."""

from typing import Any

from reader.augment.colours import ColorJitter
from reader.augment.containers import RandomApply, RandomChoice
from reader.augment.crops import CenterCrop
from reader.augment.mixing import CleanInstances, MixUp, Mosaic
from reader.augment.resizes import Resize
from reader.augment.step import Augment, numbers
from reader.augment.turns import RandomAffine, RandomFlip
from reader.errors import PackError

_GRAY = 114
# Arguments that we have no equal of, each with the value that turns it off.
_OFF = {
    "augmentations": None, "bgr": 0, "copy_paste": 0, "cutmix": 0, "fraction": 1, "perspective": 0,
    "rect": False, "split": "val", "task": "detect",
}  # fmt: skip


def check_arguments(args: Any) -> None:
    for name, off in _OFF.items():
        if (value := getattr(args, name, off)) != off and (value or off):
            advice = "; dataset.select takes a part of the samples" * (name == "fraction")
            raise PackError(f"training from a pack needs {name}={off!r}, not {value!r}{advice}")


def validation_steps(size: int) -> list[Augment]:
    return [Resize(None, max_size=size), CenterCrop(size, pad_if_needed=True, fill=_GRAY)]


def training_steps(args: Any, channels: int, joins: bool = True) -> list[Augment]:
    """Without `joins`, they are those of the last epochs, with no mosaic and no MixUp."""
    size, mosaic, mixup = args.imgsz, args.mosaic * joins, args.mixup * joins
    resize, letterbox = validation_steps(size)
    tiled = [Mosaic(size, fill=_GRAY), _affine(args, args.translate / 2)]  # of twice the size
    alone = [letterbox, _affine(args, args.translate)]
    placing: list[Augment] = tiled if mosaic else alone
    if 0 < mosaic < 1:
        either = [RandomApply(tiled, 1), RandomApply(alone, 1)]
        placing = [RandomChoice(either, [mosaic, 1 - mosaic])]
    steps = [resize, *placing, CleanInstances(min_size=2, min_visible=0.1)]
    if mixup:
        steps.append(RandomApply([MixUp(32)], mixup))
    if channels == 3 and (args.hsv_h or args.hsv_s or args.hsv_v):
        hue = min(args.hsv_h, 0.5)
        steps.append(ColorJitter(args.hsv_v or None, None, args.hsv_s or None, hue or None))
    return [*steps, RandomFlip(args.fliplr, args.flipud, swap_classes=False)]


def _affine(args: Any, shift: float) -> Augment:
    scale = numbers(args.scale)
    scale = scale if len(scale) == 2 else (max(1 - scale[0], 1e-3), 1 + scale[0])
    shear = (-args.shear, args.shear) * 2
    return RandomAffine(args.degrees, (shift, shift), scale, shear, fill=_GRAY, size=args.imgsz)
