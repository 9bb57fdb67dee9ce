"""Every kind of finding: its level, what was found, and what the build did about it."""

from functools import partial
from typing import Literal, NamedTuple


class FindingKind(NamedTuple):
    level: Literal["warning", "note"]  # a warning fails `packer build --strict`
    found: str
    action: str  # what the build did about it


_warning, _note = partial(FindingKind, "warning"), partial(FindingKind, "note")

# A manifest lists its findings in this order and with these words, so they are part of a pack id.
CODES = {
    "file_skipped": _warning("files that cannot be read or matched", "their samples were left out"),
    "file_ignored": _note("files that are not pictures", "left out"),
    "file_unread": _warning(
        "archives, videos, and pictures in a format that is not read",
        "left out; root may name a zip",
    ),
    "file_unlisted": _warning("pictures that the label table does not list", "left out"),
    "file_repeated": _warning("files that are listed more than once", "each is one sample"),
    "column_unread": _warning(
        "columns whose values cannot be packed", "left out; list the others as columns"
    ),
    "column_gaps": _warning("columns of numbers with empty cells", "those are NaN"),
    "picture_unused": _note("pictures beside those that the table names", "left out"),
    "column_renamed": _note("columns whose names are taken", "packed under another name"),
    "outside_classes": _warning("pictures in no class folder", 'given the class "."'),
    "dicom_left_out": _note("DICOM directories, reports and localizers", "left out"),
    "slice_gap": _warning("gaps between slices", "kept in order"),
    "slice_repeated": _warning("slices at the position of the one before", "each was kept"),
    "slice_unplaced": _warning("series with no slice positions", "ordered by InstanceNumber"),
    "monochrome1": _note("MONOCHROME1 pictures, in which low is bright", "values are unchanged"),
    "volume_assumed": _warning(
        "npy files of shape (3 or 4, H, W)", "read as slices; channels: all reads them as channels"
    ),
    "exr_window": _note("EXR files whose windows differ", "placed on the display window"),
    "pair_misaligned": _warning(
        "pairs whose scans lie in different places", "kept as stored; resample one onto the other"
    ),
    "pair_unplaced": _warning(
        "pairs of which only one scan says where it lies", "kept as stored; check with a preview"
    ),
    "pair_turned": _warning(
        "pairs whose members have different EXIF orientations",
        "each was turned by its own; check with a preview",
    ),
    "pair_shifted": _warning(
        "pairs in which a file stands beside another than its namesake",
        "kept in order; match: name pairs by name",
    ),
    "slices_uneven": _warning(
        "volumes with missing or unevenly spaced slices",
        "interpolated onto an even grid by their true positions",
    ),
    "gantry_tilted": _note(
        "volumes with a tilted gantry", "the voxels stay sheared, and the affine says how"
    ),
    "member_regridded": _note("members on another grid than the first", "put on its grid"),
    "members_apart": _warning(
        "members that hardly overlap the first", "put on its grid; check their affines"
    ),
    "labels_outside": _warning(
        "masks with labelled voxels outside the first member", "those were left out"
    ),
    "labels_lost": _warning(
        "masks with classes too small for the stored grid", "those are gone; set a finer spacing"
    ),
    "volume_unplaced": _note(
        "volumes that do not say where they lie", "kept as stored; their affine is a stand-in"
    ),
    "volume_unturned": _warning(
        "volumes that do not say where they lie, in a pack with an orientation",
        "kept as stored; save them with an affine, or set orientation: keep",
    ),
    "orientations_differ": _warning(
        "volumes stored in another orientation than most", "kept; set orientation"
    ),
    "spacings_differ": _warning(
        "volumes whose spacing is far from the others'", "kept; set spacing, such as to median"
    ),
    "like_grid_differs": _warning("volumes spaced or turned otherwise than the like pack", "kept"),
    "found_by_name": _note("images that are not at their file_name", "found by their base name"),
    "jpeg_irregular": _warning(
        "JPEG files with irregular headers", "decoded, though damage could hide behind that"
    ),
    "exif_applied": _note("pictures with an EXIF orientation", "turned upright"),
    "exif_matched": _warning("images annotated in their EXIF orientation", "turned upright"),
    "exif_ignored": _warning("images annotated without their EXIF orientation", "kept as stored"),
    "frames_ignored": _warning("files with further frames or pages", "only the first were kept"),
    "channels_decided": _warning("a few colour files among gray ones", "all are stored as RGB"),
    "dtype_widened": _warning("8-bit files among 16-bit ones", "multiplied by 257"),
    "dtype_mixed": _warning("integer files among float ones", "converted with no scaling"),
    "nonfinite_replaced": _note("pictures with NaN or Inf", "replaced as the recipe says"),
    "unknown_kept": _note("flow or depth maps with unknown pixels", "those are NaN or Inf"),
    "nonfinite_kept": _note("pictures with NaN or Inf", "kept as the recipe says"),
    "jpeg_stray_bytes": _warning(
        "JPEG files with stray bytes before their end",
        "decoded without them; look at the pictures, and save them again",
    ),
    "orientation_disputed": _warning(
        "pictures with an orientation that only some programs heed",
        "kept as stored; save them upright",
    ),
    "alpha_dropped": _warning(
        "pictures whose alpha changes what is seen",
        "alpha was dropped; set channels to rgba or all to keep it, or to rgb or gray",
    ),
    "channels_unused": _note(
        "EXR files with channels beside the picture", "left out; channels can name them"
    ),
    "axes_assumed": _warning(
        "arrays whose first or last axis may be channels",
        "read as slices; set channels to all for one picture, or to gray",
    ),
    "axes_flattened": _warning(
        "files with several stacks, such as times or segments",
        "read as one run of slices; split the files",
    ),
    "declared_unapplied": _warning(
        "files that declare more about their values",
        "that was not applied; check the values, or convert the files",
    ),
    "nodata_kept": _warning(
        "TIFF files with pixels marked as no data",
        "kept as values; set padding to a number, or to keep",
    ),
    "polarity_mixed": _warning(
        "MONOCHROME1 pictures among others, in which high is bright",
        "values are unchanged; pack the two kinds apart",
    ),
    "forms_differ": _warning(
        "NIfTI files whose qform and sform disagree", "placed by the sform; mend the wrong one"
    ),
    "dtype_rounded": _warning(
        "pictures whose fractions do not fit the dtype", "rounded; set dtype to a float type"
    ),
    "float16_coarse": _warning(
        "fields whose range float16 holds in few steps",
        "rounded; use storage: raw, or normalize them",
    ),
    "mask_lossy": _warning(
        "masks in a lossy format, such as JPEG",
        "every value is a class; use lossless files, or set threshold",
    ),
    "mask_blended": _warning(
        "masks with blended edges",
        "every value is a class; draw them without antialiasing, or set threshold",
    ),
    "mask_palettes_differ": _warning(
        "masks that pair colours and indices otherwise than an earlier mask",
        "indices were kept; save all masks with one palette",
    ),
    "mask_in_alpha": _warning(
        "masks whose alpha tells pixels of one value apart",
        "alpha was dropped; set the field's channels to alpha, or to gray",
    ),
    "mask_stretched": _warning(
        "gray masks of 2 or 4 bits", "read as 0..255, in steps of 85 or 17; set map"
    ),
    "mask_white_is_zero": _warning(
        "TIFF masks in which 0 is shown as white", "read as stored, not as shown; set map"
    ),
    "mask_like_padding": _warning(
        "masks of 0 and 255 that are padded with 255",
        "the class and the padding are one; set map: {255: 1}",
    ),
    "log_undefined": _warning(
        "log1p fields with values of -1 or less", "those read as NaN or -Inf"
    ),
    "imagenet_range": _warning(
        "imagenet fields with values far outside 0..1", "normalized as asked"
    ),
    "palette_as_image": _warning("fields of palette files without kind: mask", "stored as colours"),
    "mask_as_image": _warning(
        "fields named like masks without kind: mask", "resized as pictures, which blends classes"
    ),
    "dense_as_image": _warning(
        "fields named flow or depth without that kind", "resized as pictures; set kind, or channels"
    ),
    "mask_codes_differ": _warning(
        "masks of 0 and 255 among masks of 0 and 1", "kept as three classes; set map: {255: 1}"
    ),
    "mask_all_ignored": _warning(
        "masks of only 0 and 255, which classes does not name", "kept; set map: {255: 1}"
    ),
    "mask_erased": _warning("mask fields with no value as high as threshold", "all are 0"),
    "array_as_is": _warning(
        "arrays of their picture's size with no kind", "never resized or cropped"
    ),
    "splits_as_classes": _warning(
        "splits among the class folders",
        'each is a class; set root to one split, or the pattern "{split}/{label}/*"',
    ),
    "masks_as_classes": _warning(
        "masks among the labelled pictures", "each is a sample; use type: pairs, or a pattern"
    ),
    "class_nested": _warning(
        "class folders that lie deeper than others",
        "each is a class; labels: top joins them as ImageFolder does",
    ),
    "class_folder_empty": _warning(
        "empty class folders", "they have no label; list all names as classes, or remove them"
    ),
    "numbers_ranked": _warning(
        "classes named by numbers", "ranked as text; labels: number keeps the numbers"
    ),
    "class_twins": _warning(
        "classes whose names are all but equal", "kept apart; mend the names, or list them all"
    ),
    "class_combined": _warning(
        "labels that name several classes", "each is a class of its own; list them if that is meant"
    ),
    "class_placeholder": _warning(
        "labels that may mean a missing value", "each is a class; list them if that is meant"
    ),
    "like_differs": _warning("fields normalized otherwise than in the like pack", "kept"),
    "annotation_orphan": _warning("annotations of no listed image", "left out"),
    "annotation_id_repeated": _warning("annotation ids used more than once", "each was kept"),
    "annotation_invalid": _warning("annotations with an unusable value", "that value was left out"),
    "annotation_unread": _warning(
        "boxes with an angle or a fifth number", "read upright; write the boxes around them"
    ),
    "boxes_as_corners": _warning(
        "boxes that look like x1, y1, x2, y2", "read as x, y, width, height; set box_format"
    ),
    "not_in_pixels": _warning(
        "coordinates that look like shares of the picture", "read as pixels; convert them"
    ),
    "keypoints_unlike": _warning(
        "keypoints that do not fit their category", "read as x, y, visibility in the file's order"
    ),
    "instance_ignored": _warning(
        "instances marked ignore", "kept as ordinary ones; set ignored to crowd, drop or keep"
    ),
    "labels_missing": _warning(
        "sets in which most pictures have no label file",
        "kept as background; set annotations to the labels' folder, or add empty label files",
    ),
    "picture_unlabelled": _warning("pictures with no label file", "left out"),
    "picture_disputed": _warning(
        "label files that name another picture than their namesake", "the namesake was taken"
    ),
    "label_shared": _warning("pictures that share a label file", "each has its instances"),
    "label_unread": _warning("parts of label files that give no instance", "left out"),
    "label_excluded": _note("shapes and pictures that are marked to be left out", "left out"),
    "row_repeated": _warning("label rows that repeat an earlier one", "left out"),
    "row_scored": _warning(
        "label rows with one number too many", "the last was taken for a confidence and left out"
    ),
    "rows_like_poses": _warning(
        "sets whose polygons look like boxes with keypoints", "read as polygons; set kpt_shape"
    ),
    "shape_widened": _note("points and lines", "drawn 10 pixels wide, as labelme does"),
    "crowd_only": _warning("files whose instances are all crowds", "none is left; set crowd: keep"),
    "image_repeated": _warning(
        "files listed under several image ids", "each id is a sample; merge their annotations"
    ),
    "category_undeclared": _warning("categories that are used but not listed", "named by their id"),
    "class_name_repeated": _note("names that several classes share", "each keeps its label"),
    "box_derived": _warning("annotations with no usable box", "boxed by their mask or keypoints"),
    "box_clipped": _warning("boxes that reach outside their image", "clipped"),
    "instance_dropped": _warning(
        "instances whose box has no area", "left out of every instance field"
    ),
    "instance_cropped": _note("instances outside the resize's crop", "left out"),
    "ring_dropped": _warning("polygon rings of under three points", "left out; the rest stays"),
    "mask_invalid": _warning("unusable polygons or RLE", "left out of the mask; the box stays"),
    "mask_missing": _warning(
        "instances with no mask among others that have one", "the mask is empty"
    ),
    "box_off_mask": _warning("boxes that contradict their masks", "both were kept"),
    "blank": _note("pictures of one colour", "kept"),
    "duplicate": _note("samples with the same pixels as an earlier one", "kept"),
    "label_conflict": _warning("pictures that also stand under another label", "kept"),
    "class_empty": _note("classes with no sample", "they keep their labels"),
    "class_rare": _note("classes with under five samples or instances", "kept"),
    "pair_identical": _warning("samples with two identical members", "kept"),
    "pair_scaled": _note("pairs with one member a whole multiple of the other's size", "kept"),
    "pair_unequal": _warning("pairs whose members differ in size", "kept"),
    "leak": _warning("samples that the like pack holds too", "kept"),
    "mask_empty": _warning("masks with no pixel at the stored size", "kept"),
}
