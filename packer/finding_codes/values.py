"""Findings about masks and the values of pixel fields."""

from packer.finding_codes.levels import warning

CODES = {
    "dtype_rounded": warning(
        "pictures whose fractions do not fit the dtype", "rounded; set dtype to a float type"
    ),
    "float16_coarse": warning(
        "fields whose range float16 holds in few steps",
        "rounded; use storage: raw, or normalize them",
    ),
    "mask_lossy": warning(
        "masks in a lossy format, such as JPEG",
        "every value is a class; use lossless files, or set threshold",
    ),
    "mask_blended": warning(
        "masks with blended edges",
        "every value is a class; draw them without antialiasing, or set threshold",
    ),
    "mask_palettes_differ": warning(
        "masks that pair colours and indices otherwise than an earlier mask",
        "indices were kept; save all masks with one palette",
    ),
    "mask_in_alpha": warning(
        "masks whose alpha tells pixels of one value apart",
        "alpha was dropped; set the field's channels to alpha, or to gray",
    ),
    "mask_stretched": warning(
        "gray masks of 2 or 4 bits", "read as 0..255, in steps of 85 or 17; set map"
    ),
    "mask_white_is_zero": warning(
        "TIFF masks in which 0 is shown as white", "read as stored, not as shown; set map"
    ),
    "mask_like_padding": warning(
        "masks of 0 and 255 that are padded with 255",
        "the class and the padding are one; set map: {255: 1}",
    ),
    "log_undefined": warning("log1p fields with values of -1 or less", "those read as NaN or -Inf"),
    "imagenet_range": warning(
        "imagenet fields with values far outside 0..1", "normalized as asked"
    ),
    "palette_as_image": warning("fields of palette files without kind: mask", "stored as colours"),
    "mask_as_image": warning(
        "fields named like masks without kind: mask", "resized as pictures, which blends classes"
    ),
    "dense_as_image": warning(
        "fields named flow or depth without that kind", "resized as pictures; set kind, or channels"
    ),
    "mask_codes_differ": warning(
        "masks of 0 and 255 among masks of 0 and 1", "kept as three classes; set map: {255: 1}"
    ),
    "mask_all_ignored": warning(
        "masks of only 0 and 255, which classes does not name", "kept; set map: {255: 1}"
    ),
    "mask_erased": warning("mask fields with no value as high as threshold", "all are 0"),
    "array_as_is": warning(
        "arrays of their picture's size with no kind", "never resized or cropped"
    ),
}
