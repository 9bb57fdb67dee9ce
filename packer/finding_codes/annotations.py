"""Findings about boxes, instance masks and keypoints."""

from packer.finding_codes.levels import note, warning

CODES = {
    "annotation_orphan": warning("annotations of no listed image", "left out"),
    "annotation_id_repeated": warning("annotation ids used more than once", "each was kept"),
    "annotation_invalid": warning("annotations with an unusable value", "that value was left out"),
    "annotation_unread": warning(
        "boxes with an angle or a fifth number", "read upright; write the boxes around them"
    ),
    "boxes_as_corners": warning(
        "boxes that look like x1, y1, x2, y2", "read as x, y, width, height; set box_format"
    ),
    "not_in_pixels": warning(
        "coordinates that look like shares of the picture", "read as pixels; convert them"
    ),
    "keypoints_unlike": warning(
        "keypoints that do not fit their category", "read as x, y, visibility in the file's order"
    ),
    "instance_ignored": warning(
        "instances marked ignore", "kept as ordinary ones; set ignored to crowd, drop or keep"
    ),
    "labels_missing": warning(
        "sets in which most pictures have no label file",
        "kept as background; set annotations to the labels' folder, or add empty label files",
    ),
    "picture_unlabelled": warning("pictures with no label file", "left out"),
    "picture_disputed": warning(
        "label files that name another picture than their namesake", "the namesake was taken"
    ),
    "label_shared": warning("pictures that share a label file", "each has its instances"),
    "label_unread": warning("parts of label files that give no instance", "left out"),
    "label_excluded": note("shapes and pictures that are marked to be left out", "left out"),
    "row_repeated": warning("label rows that repeat an earlier one", "left out"),
    "row_scored": warning(
        "label rows with one number too many", "the last was taken for a confidence and left out"
    ),
    "rows_like_poses": warning(
        "sets whose polygons look like boxes with keypoints", "read as polygons; set kpt_shape"
    ),
    "shape_widened": note("points and lines", "drawn 10 pixels wide, as labelme does"),
    "crowd_only": warning("files whose instances are all crowds", "none is left; set crowd: keep"),
    "image_repeated": warning(
        "files listed under several image ids", "each id is a sample; merge their annotations"
    ),
    "category_undeclared": warning("categories that are used but not listed", "named by their id"),
    "class_name_repeated": note("names that several classes share", "each keeps its label"),
    "box_derived": warning("annotations with no usable box", "boxed by their mask or keypoints"),
    "box_clipped": warning("boxes that reach outside their image", "clipped"),
    "instance_dropped": warning(
        "instances whose box has no area", "left out of every instance field"
    ),
    "instance_cropped": note("instances outside the resize's crop", "left out"),
    "ring_dropped": warning("polygon rings of under three points", "left out; the rest stays"),
    "mask_invalid": warning("unusable polygons or RLE", "left out of the mask; the box stays"),
    "mask_missing": warning(
        "instances with no mask among others that have one", "the mask is empty"
    ),
    "box_off_mask": warning("boxes that contradict their masks", "both were kept"),
}
