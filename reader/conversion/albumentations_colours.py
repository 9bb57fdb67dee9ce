"""The entries for albumentations' steps that change the values of 8-bit pictures."""

from collections.abc import Callable
from typing import Any

from reader.augment.colours import RandomGamma
from reader.augment.step import LARGEST, Augment
from reader.augment.tones import Grayscale, RandomInvert, RandomPosterize
from reader.conversion.albumentations_moves import has_instances
from reader.conversion.albumentations_steps import Holes, Recolouring
from reader.conversion.conversion import Conversion, Entry
from reader.kernels import colours, opencv_colours
from reader.kernels.planner import effects, opencv
from reader.kernels.stages import number_of


def _on_levels(entry: Entry, needs_colours: bool = False) -> Entry:
    def checked(step: Any, conversion: Conversion) -> Augment | list[Augment]:
        conversion.require_plain()
        if any(field.dtype != "uint8" for field in conversion.images):
            conversion.refuse("has an equal here only for 8-bit pictures; use a step of reader")
        if needs_colours and any(field.channels not in (1, 3) for field in conversion.images):
            conversion.refuse("takes only pictures with 1 or 3 channels")
        return entry(step, conversion)

    return checked


def _effect(effect: Callable[..., None], low: float = 0, high: float = 0) -> Augment:
    return Recolouring(effects.recolour, (number_of(effect), 1, low, high))


def _jitter(step: Any, _: Conversion) -> Augment:
    every = [
        (number_of(colours.brightness), *step.brightness),
        (number_of(colours.contrast), *step.contrast),
        (number_of(colours.saturation), *step.saturation),
    ]
    if any(step.hue):
        every.append((number_of(opencv_colours.shift_hsv), *(180 * end for end in step.hue)))
    return Recolouring(effects.jitter, (len(every), *sum(every, ())))


def _brightness_contrast(step: Any, conversion: Conversion) -> Augment:
    conversion.require(step, brightness_by_max=True, ensure_safe_range=False)
    return Recolouring(opencv.brightness_contrast, (*step.contrast_limit, *step.brightness_limit))


def _hsv(step: Any, _: Conversion) -> list[Augment]:
    ranges = *step.hue_shift_limit, *step.sat_shift_limit, *step.val_shift_limit
    return [Recolouring(opencv.hsv, ranges)] if any(ranges) else []


def _gray(step: Any, conversion: Conversion) -> list[Augment]:
    conversion.require(step, method="weighted_average")
    coloured = any(field.channels == 3 for field in conversion.images)
    return [Grayscale(step.num_output_channels)] if coloured else []


def _noise(step: Any, conversion: Conversion) -> Augment:
    conversion.require(step, per_channel=True, noise_scale_factor=1)
    return Recolouring(opencv.noise, (*step.std_range, *step.mean_range))


def _posterize(step: Any, conversion: Conversion) -> list[Augment]:
    if isinstance(step.num_bits, list):
        conversion.refuse("has an equal here only with one num_bits for all channels")
    low, high = step.num_bits
    return conversion.one_of([[RandomPosterize(bits, 1)] for bits in range(low, high + 1)])


def _equalize(step: Any, conversion: Conversion) -> Augment:
    if step.mask is not None:
        conversion.refuse("has an equal here only without a mask")
    conversion.require(step, mode="cv", by_channels=True)
    return _effect(opencv_colours.equalize_from_black)


def _box_blur(step: Any, conversion: Conversion) -> list[Augment]:
    """A box is a Gaussian so wide that it is flat."""
    low, high = (max(side | 1, 3) for side in step.blur_limit)
    sides = range(low, max(low, high) + 1, 2)
    return conversion.one_of([[Recolouring(opencv.blur, (LARGEST, LARGEST, n, n))] for n in sides])


def _dropout(step: Any, conversion: Conversion) -> Augment:
    if isinstance(step.fill, str):
        conversion.refuse(f"has an equal here only with numbers as fill, not {step.fill!r}")
    if has_instances(conversion):
        conversion.refuse("would shrink or drop the instances in its holes; use RandomErasing")
    ranges = *step.num_holes_range, *step.hole_width_range, *step.hole_height_range
    in_pixels, in_masks = step.hole_height_range[1] >= 1, step.fill_mask is not None
    holes = Holes((*ranges, in_pixels), conversion.levels(step.fill), in_masks)
    return conversion.filling_masks(holes, step.fill_mask) if in_masks else holes


COLOURS: dict[str, Entry] = {
    "Blur": _box_blur,
    "CoarseDropout": _dropout,
    "ColorJitter": _on_levels(_jitter, needs_colours=True),
    "Equalize": _on_levels(_equalize, needs_colours=True),
    "GaussNoise": _on_levels(_noise),
    "GaussianBlur": lambda step, _: Recolouring(opencv.blur, (*step.sigma_limit, *step.blur_limit)),
    "HueSaturationValue": _on_levels(_hsv, needs_colours=True),
    "InvertImg": _on_levels(lambda *_: RandomInvert(1)),
    "Posterize": _on_levels(_posterize),
    "RandomBrightnessContrast": _on_levels(_brightness_contrast),
    "RandomGamma": _on_levels(lambda step, _: RandomGamma([end / 100 for end in step.gamma_limit])),
    "Solarize": _on_levels(
        lambda step, _: _effect(colours.solarize, *(255 * end for end in step.threshold_range))
    ),
    "ToGray": _on_levels(_gray, needs_colours=True),
}
