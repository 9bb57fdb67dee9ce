"""Findings about pictures, scans and their pairs."""

from packer.finding_codes.levels import note, stop, warning

_AS_SLICES = "If they are slices, add `fields: {$field: {channels: gray}}`."
_AS_CHANNELS = "If each is one picture, add `fields: {$field: {channels: all}}`."

CODES = {
    "dicom_left_out": note(
        "DICOM directories, reports, localizers, and segmentations among images", "left out"
    ),
    "slice_gap": warning("gaps between slices", "kept in order"),
    "slice_repeated": warning("slices at the position of the one before", "each was kept"),
    "slice_unplaced": warning("series with no slice positions", "ordered by InstanceNumber"),
    "monochrome1": note("MONOCHROME1 pictures, in which low is bright", "values are unchanged"),
    "volume_assumed": stop(
        "npy files of shape (3 or 4, H, W)", "read as slices", _AS_CHANNELS, _AS_SLICES
    ),
    "exr_window": note("EXR files whose windows differ", "placed on the display window"),
    "pair_misaligned": stop(
        "pairs whose scans lie in different places",
        "paired pixel by pixel, as stored",
        "If their headers are right, use `type: volumes`, which resamples one onto the other.",
    ),
    "pair_unplaced": stop(
        "pairs of which only one scan says where it lies, so the other may be mirrored or turned",
        "paired voxel by voxel, as stored",
        "Save the other as NIfTI or NRRD with its affine.",
    ),
    "pair_by_index": note(
        "pairs of which only one file says where it lies", "paired voxel by voxel, as stored"
    ),
    "pair_turned": stop(
        "photos with an EXIF orientation whose partner has none, and may be drawn either way",
        "the partner counts as drawn on the upright photo",
        "If the partners were drawn on the stored pixels, remove the photos' EXIF orientation.",
    ),
    "pair_oriented": note(
        "photos with an EXIF orientation whose partner has none",
        "both are upright, by their shapes",
    ),
    "pair_shifted": stop(
        "pairs in which a file stands beside another than its namesake",
        "paired in order",
        "If namesakes belong together, set `match: name` in the source, and add `on_error: skip` "
        "for files with no partner.",
    ),
    "slices_uneven": warning(
        "volumes with missing or unevenly spaced slices",
        "interpolated onto an even grid by their true positions",
    ),
    "gantry_tilted": note(
        "volumes with a tilted gantry", "the voxels stay sheared, and the affine says how"
    ),
    "member_regridded": note("members on another grid than the first", "put on its grid"),
    "members_apart": stop(
        "members that hardly overlap the first",
        "put on its grid by their affines",
        "If a member shows only a part of the case, list it first in `members`.",
        "If both hold the same voxels, copy the right one's affine to the other.",
    ),
    "labels_outside": warning(
        "masks with labelled voxels outside the first member", "the mask ends where the grid does"
    ),
    "labels_lost": warning(
        "masks with classes smaller than a stored voxel",
        "each voxel has the class at its centre; a finer spacing shows them",
    ),
    "labels_gone": stop(
        "masks that lie mostly outside the first member, or of which the grid leaves nothing",
        "stored without those labels",
        "If the labels are small, set a finer `spacing`.",
        "If they lie outside by mistake, copy the image's affine to the mask.",
    ),
    "volume_unplaced": note(
        "volumes that do not say where they lie", "kept as stored; their affine is a stand-in"
    ),
    "volume_unturned": stop(
        "volumes that do not say where they lie, in a pack with an orientation",
        "kept as stored",
        "To store all volumes as their files do, set `orientation: keep`.",
        "To have these turned too, save them with an affine.",
    ),
    "orientations_differ": warning(
        "volumes stored in another orientation than most", "kept; set orientation"
    ),
    "spacings_differ": warning(
        "volumes whose spacing is far from the others'", "kept; set spacing, such as to median"
    ),
    "like_grid_differs": warning("volumes spaced or turned otherwise than the like pack", "kept"),
    "found_by_name": note("pictures that are not at their written paths", "found by name"),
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
    "alpha_dropped": stop(
        "pictures that lie in their alpha, with colours that show next to nothing",
        "only the colours are stored",
        "To store the alpha alone, add `fields: {$field: {channels: alpha}}`.",
        "To store both, add `fields: {$field: {channels: rgba}}`.",
    ),
    "alpha_unused": warning(
        "pictures with transparent parts",
        "their colours are stored; channels: rgba adds the alpha",
    ),
    "channels_unused": note(
        "EXR files with channels beside the picture", "left out; channels can name them"
    ),
    "axes_assumed": stop(
        "arrays whose first or last axis may be channels",
        "read as slices",
        _AS_CHANNELS,
        _AS_SLICES,
    ),
    "axes_flattened": stop(
        "TIFF files with several stacks, such as one for each time",
        "read as one run of slices",
        "Save each stack as a file.",
    ),
    "declared_unapplied": stop(
        "files whose headers give their values a second meaning",
        "read without it",
        "If that meaning is the right one, save the files with it applied.",
    ),
    "scale_applied": note(
        "TIFF or MetaImage files with a scale or an offset", "those were applied"
    ),
    "nodata_kept": stop(
        "TIFF files with pixels marked as no data",
        "the marker is stored as a value",
        "To put a number in their place, add one such as `padding: 0`.",
        "If your code looks for the marker, add `padding: keep`.",
    ),
    "nodata_zero": note("unsigned TIFF files in which 0 marks no data", "those pixels are 0"),
    "polarity_mixed": note(
        "DICOM pictures of the other polarity than their field",
        "inverted within their stored bits, after they were read",
    ),
    "polarity_padded": stop(
        "MONOCHROME1 pictures among others, whose padding is replaced",
        "not inverted",
        "To have them inverted with their padding, set `padding: keep`.",
    ),
    "forms_differ": warning(
        "NIfTI files whose qform and sform disagree", "placed by the sform; correct the wrong one"
    ),
    "forms_mirrored": stop(
        "NIfTI files whose qform is a mirror image of their sform",
        "placed by the sform",
        "If the qform is right, copy it to the sform, such as with fslorient -copyqform2sform.",
    ),
    "dicom_mosaic": stop(
        "DICOM mosaics of many slices side by side",
        "each is one picture",
        "Convert the series to NIfTI with dcm2niix.",
    ),
    "segments_overlap": stop(
        "segmentations whose segments overlap, so that they cannot be one class mask",
        "where they do, the class with the higher index is kept",
        "To choose among them, list the segments to keep: "
        "`fields: {$field: {kind: mask, classes: $classes}}`.",
    ),
    "segments_repeated": stop(
        "cases in which several files mark the same voxels with one segment, as two readers do",
        "a voxel that any of them marks is in the class",
        "To use one file of each case, give `$field` a narrower pattern in `members`.",
    ),
    "segments_lost": stop(
        "damaged files among the segmentations whose case cannot be told, and may lack a class",
        "each case is packed from the files that are left",
        "Replace each file, or remove it together with the other files of its case.",
    ),
    "segment_fractional": stop(
        "DICOM SEG files of probabilities",
        "a voxel is in a segment from a half up",
        "Add a threshold, such as `fields: {$field: {kind: mask, threshold: 0.5}}`.",
    ),
    "segments_differ": stop(
        "segmentations that number their segments differently, in a mask that goes by numbers",
        "each file's numbers are kept",
        "To match segments by name in `pairs` or `volumes`, list those as the field's `classes`, "
        "and give it no `map`.",
        "If all segments are one class, add `fields: {$field: {kind: mask, threshold: 1}}`.",
    ),
    "segments_unmatched": stop(
        "segmentations that lack a class, and have segments with no name that may be it",
        "each takes the first name that its number has in another file",
        "If they are further classes, add `fields: {$field: {kind: mask, classes: $classes}}`.",
        "If they are the classes that the examples show, add `accept: [segments_unmatched]`.",
        "If they are other ones, name them in the program that drew them.",
    ),
    "segment_unnamed": warning(
        "segments with no name, whose number has one in other files", "each is of that class"
    ),
    "scan_unsegmented": note("scans of a case whose segmentation refers to another", "left out"),
    "segments_left_out": note(
        "segmentations with segments that `classes` does not list", "left out"
    ),
}
