"""Findings about pictures, scans and their pairs."""

from packer.finding_codes.levels import note, warning

CODES = {
    "dicom_left_out": note("DICOM directories, reports and localizers", "left out"),
    "slice_gap": warning("gaps between slices", "kept in order"),
    "slice_repeated": warning("slices at the position of the one before", "each was kept"),
    "slice_unplaced": warning("series with no slice positions", "ordered by InstanceNumber"),
    "monochrome1": note("MONOCHROME1 pictures, in which low is bright", "values are unchanged"),
    "volume_assumed": warning(
        "npy files of shape (3 or 4, H, W)", "read as slices; channels: all reads them as channels"
    ),
    "exr_window": note("EXR files whose windows differ", "placed on the display window"),
    "pair_misaligned": warning(
        "pairs whose scans lie in different places", "kept as stored; resample one onto the other"
    ),
    "pair_unplaced": warning(
        "pairs of which only one scan says where it lies", "kept as stored; check with a preview"
    ),
    "pair_turned": warning(
        "pairs whose members have different EXIF orientations",
        "each was turned by its own; check with a preview",
    ),
    "pair_shifted": warning(
        "pairs in which a file stands beside another than its namesake",
        "kept in order; match: name pairs by name",
    ),
    "slices_uneven": warning(
        "volumes with missing or unevenly spaced slices",
        "interpolated onto an even grid by their true positions",
    ),
    "gantry_tilted": note(
        "volumes with a tilted gantry", "the voxels stay sheared, and the affine says how"
    ),
    "member_regridded": note("members on another grid than the first", "put on its grid"),
    "members_apart": warning(
        "members that hardly overlap the first", "put on its grid; check their affines"
    ),
    "labels_outside": warning(
        "masks with labelled voxels outside the first member", "those were left out"
    ),
    "labels_lost": warning(
        "masks with classes too small for the stored grid", "those are gone; set a finer spacing"
    ),
    "volume_unplaced": note(
        "volumes that do not say where they lie", "kept as stored; their affine is a stand-in"
    ),
    "volume_unturned": warning(
        "volumes that do not say where they lie, in a pack with an orientation",
        "kept as stored; save them with an affine, or set orientation: keep",
    ),
    "orientations_differ": warning(
        "volumes stored in another orientation than most", "kept; set orientation"
    ),
    "spacings_differ": warning(
        "volumes whose spacing is far from the others'", "kept; set spacing, such as to median"
    ),
    "like_grid_differs": warning("volumes spaced or turned otherwise than the like pack", "kept"),
    "found_by_name": note("images that are not at their file_name", "found by their base name"),
    "jpeg_irregular": warning(
        "JPEG files with irregular headers", "decoded, though damage could hide behind that"
    ),
    "exif_applied": note("pictures with an EXIF orientation", "turned upright"),
    "exif_matched": warning("images annotated in their EXIF orientation", "turned upright"),
    "exif_ignored": warning("images annotated without their EXIF orientation", "kept as stored"),
    "frames_ignored": warning("files with further frames or pages", "only the first were kept"),
    "channels_decided": warning("a few colour files among gray ones", "all are stored as RGB"),
    "dtype_widened": warning("8-bit files among 16-bit ones", "multiplied by 257"),
    "dtype_mixed": warning("integer files among float ones", "converted with no scaling"),
    "nonfinite_replaced": note("pictures with NaN or Inf", "replaced as the recipe says"),
    "unknown_kept": note("flow or depth maps with unknown pixels", "those are NaN or Inf"),
    "nonfinite_kept": note("pictures with NaN or Inf", "kept as the recipe says"),
    "jpeg_stray_bytes": warning(
        "JPEG files with stray bytes before their end",
        "decoded without them; look at the pictures, and save them again",
    ),
    "orientation_disputed": warning(
        "pictures with an orientation that only some programs heed",
        "kept as stored; save them upright",
    ),
    "alpha_dropped": warning(
        "pictures whose alpha changes what is seen",
        "alpha was dropped; set channels to rgba or all to keep it, or to rgb or gray",
    ),
    "channels_unused": note(
        "EXR files with channels beside the picture", "left out; channels can name them"
    ),
    "axes_assumed": warning(
        "arrays whose first or last axis may be channels",
        "read as slices; set channels to all for one picture, or to gray",
    ),
    "axes_flattened": warning(
        "files with several stacks, such as times or segments",
        "read as one run of slices; split the files",
    ),
    "declared_unapplied": warning(
        "files that declare more about their values",
        "that was not applied; check the values, or convert the files",
    ),
    "nodata_kept": warning(
        "TIFF files with pixels marked as no data",
        "kept as values; set padding to a number, or to keep",
    ),
    "polarity_mixed": warning(
        "MONOCHROME1 pictures among others, in which high is bright",
        "values are unchanged; pack the two kinds apart",
    ),
    "forms_differ": warning(
        "NIfTI files whose qform and sform disagree", "placed by the sform; mend the wrong one"
    ),
}
