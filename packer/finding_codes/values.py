"""Findings about masks and the values of pixel fields."""

from packer.finding_codes.levels import note, stop

_TWO_CLASSES = (
    "If they hold two classes, add `threshold: 128` to the field $field, "
    "with just those two as its `colors` if they are in colour or have a palette."
)
_A_MASK = (
    "If it holds classes, add `fields: {$field: {kind: mask}}`, with `colors` if it is in colour."
)
_A_PICTURE = "If it is a picture, add `fields: {$field: {kind: image}}`."
_EXACT = "To keep the values, set `storage: raw`."

CODES = {
    "dtype_rounded": note("pictures whose fractions do not fit the dtype", "rounded as asked"),
    "dtype_coarse": stop(
        "fields of fractions that round to a few whole numbers",
        "rounded",
        "To keep the fractions, set `dtype: float32`.",
    ),
    "float16_coarse": stop("fields whose range float16 holds in few steps", "rounded", _EXACT),
    "mask_lossy": stop(
        "masks in a lossy format, such as JPEG",
        "every value is a class",
        _TWO_CLASSES,
        "If they hold more, use the lossless files that they were made from.",
    ),
    "mask_blended": stop(
        "masks with blended edges",
        "every value is a class",
        _TWO_CLASSES,
        "For two classes that run to 65535, add `threshold: 32768` instead.",
        "If they hold more, draw them without antialiasing.",
        "If they are soft mattes, give the field $field `kind: image`.",
    ),
    "mask_palettes_differ": stop(
        "masks that pair colours and indices otherwise than an earlier mask",
        "the indices are the classes",
        "If the colours are the classes, add `colors: {NAME: [R, G, B], ...}` to the field $field.",
    ),
    "mask_in_alpha": stop(
        "masks whose alpha tells pixels of one value apart",
        "alpha is dropped",
        "If alpha holds the classes, add `channels: alpha` to the field $field.",
        "If the gray values do, add `channels: gray` to it.",
    ),
    "mask_stretched": note(
        "gray masks of 2 or 4 bits, and those of 1 bit beside them", "read as the stored numbers"
    ),
    "mask_white_is_zero": stop(
        "TIFF masks in which 0 is shown as white",
        "read as stored, not as shown",
        "If the stored numbers are the classes, add `map: {0: 0}` to the field $field.",
        "If what is shown as white is the object, add `map: {0: 1, 1: 0, 255: 0}` to it.",
    ),
    "mask_like_padding": note("padded mask fields of only 0 and 255", "padded with 0"),
    "log_undefined": stop(
        "log1p fields with values of -1 or less",
        "those read as NaN or -Inf",
        "For values with a sign, give the field $field `normalize: dataset`.",
    ),
    "imagenet_range": stop(
        "imagenet fields with values far outside 0..1",
        "normalized as asked",
        "If they run from 0 to 255, give the field $field "
        "`normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}`.",
        "For other units, give it `normalize: dataset`.",
    ),
    "palette_as_image": stop(
        "fields with no kind whose palette files look like masks",
        "stored as colours",
        "If it holds classes, add `fields: {$field: {kind: mask}}`.",
        _A_PICTURE,
    ),
    "mask_as_image": stop(
        "fields with no kind whose names and values are those of masks",
        "stored as pictures, which steps blend and recolour",
        _A_MASK,
        _A_PICTURE,
    ),
    "dense_as_image": stop(
        "fields with no kind whose names and files are those of flow, depth or disparity",
        "stored as pictures, which steps blend and recolour",
        "If it is what its name says, add `fields: {$field: {kind: $kind}}`.",
        _A_PICTURE,
    ),
    "disparity_as_depth": stop(
        "fields of kind depth that are named like a disparity",
        "a resize or a mirror leaves the values as they are",
        "If the values are shifts in pixels, give the field $field `kind: disparity`.",
    ),
    "flow_steps_unknown": stop(
        "flow fields of 16-bit files, which do not say how many steps make a pixel",
        "64 steps make a pixel",
        "If they are coded as KITTI's are, add `steps_per_pixel: 64` to the field $field.",
        "If they are coded as DSEC's are, add `steps_per_pixel: 128` to it.",
    ),
    "flow_all_invalid": stop(
        "16-bit flow files whose third channel marks no vector as valid",
        "every vector is NaN",
        "If that channel is unused, add `all_valid: true` to the field $field.",
    ),
    "mask_codes_differ": stop(
        "masks of 0 and 255 among masks of 0 and 1",
        "0, 1 and 255 are kept",
        "If 255 and 1 are one class, add `map: {255: 1}` to the field $field.",
        "If 255 marks pixels to ignore, add `map: {255: 255}` to it.",
    ),
    "mask_all_ignored": note(
        "mask fields of only 0 and 255 that have two classes", "255 is the second class"
    ),
    "mask_unnamed": stop(
        "mask fields of only 0 and 255, whose classes do not tell which 255 is",
        "255 is kept, and has no name",
        "If 255 is a class, such as 1, add `map: {255: 1}` to the field $field.",
        "If it marks pixels to ignore, add `map: {255: 255}` to it.",
    ),
    "mask_erased": stop(
        "masks with no value as high as threshold",
        "all their pixels are 0",
        "If they run from 0 to 1, give the field $field `threshold: 0.5`.",
    ),
    "array_as_is": stop(
        "arrays with no kind that seem to belong to a picture",
        "never resized or cropped",
        'If it moves with the picture, add `fields={"$field": {"kind": "$kind"}}`.',
        'If it is to stay as it is, add `fields={"$field": {"kind": "array"}}`.',
    ),
}
