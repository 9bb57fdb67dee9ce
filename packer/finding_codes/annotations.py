"""Findings about boxes, instance masks and keypoints."""

from packer.finding_codes.levels import note, stop, warning

_NO_MASKS = "To pack the instances without masks, add `masks: none` to the source."
_NO_KEYPOINTS = "To pack the instances without keypoints, add `keypoints: none` to the source."

CODES = {
    "annotation_orphan": warning("annotations of no listed image", "left out"),
    "ids_unmatched": stop(
        "files whose annotations count images or categories otherwise than their lists do",
        "the ids were taken as written",
        "Give each annotation the `image_id` and `category_id` that the file's lists have.",
    ),
    "annotation_id_repeated": warning("annotation ids used more than once", "each was kept"),
    "annotation_invalid": stop(
        "annotations with an unusable value",
        "that value was left out, and so was an instance with no class or box",
        "Correct that value in the annotation file.",
        _NO_KEYPOINTS,
    ),
    "annotation_unread": stop(
        "boxes with an angle or a fifth number",
        "read upright",
        "If it turns the box about its centre, add `box_angle: degrees` or `box_angle: radians` "
        "to the source.",
        "If the box lies as it is written, add `box_angle: none`.",
    ),
    "boxes_picture_sized": stop(
        "tables whose boxes have the width and height of their pictures",
        "read as boxes, and clipped",
        "Name the columns of the boxes' own size in `boxes`.",
        "If the table has no boxes, set `boxes: null` in the source.",
    ),
    "boxes_as_corners": stop(
        "files whose boxes do not look like x, y, width, height",
        "read as x, y, width, height",
        "If they are x1, y1, x2, y2, add `box_format: xyxy` to the source.",
        "If they begin with their centre, add `box_format: cxcywh`.",
        "If they are x, y, width, height, add `box_format: xywh`.",
    ),
    "boxes_outside": stop(
        "sets with many boxes outside their pictures",
        "they are clipped or left out",
        "If the pictures were resized after they were annotated, use the originals. Or give each "
        "its original width and height, as columns or in the annotation file, and add "
        "`resized: stretched` to the source.",
        "If the numbers are in another order, set `box_format` to xywh, xyxy or cxcywh.",
    ),
    "box_missing": stop(
        "rows that seem to have lost their box",
        "such a row is no instance",
        "If the box was lost or the table is cut short, mend it, or leave out those pictures with "
        "`on_error: skip`.",
    ),
    "box_placeholder": note("rows of a class that only has the box 0, 0, 1, 1", "no instance"),
    "picture_divided": stop(
        "pictures whose rows lie in several splits",
        "each has only the instances that `where` chooses",
        "To split by picture, give all rows of a picture one value in that column.",
        "To pack all rows, remove `where` from the source.",
    ),
    "instances_unread": warning(
        "tables that seem to have a row for each instance", "each row is a sample of its own"
    ),
    "boxes_as_sizes": stop(
        "sets whose xmax and ymax look like a width and a height",
        "read as corners",
        "If they are, add `box_format: xywh` to the source.",
        "If they are corners, add `box_format: xyxy`.",
    ),
    "not_in_pixels": stop(
        "coordinates that look like shares of the picture",
        "read as pixels",
        "If they are, add `box_units: $units` to the source, and for boxes that begin with "
        "their centre also `box_format: cxcywh`.",
        "If they are pixels, add `box_units: pixels`.",
        "For `packer.write`, multiply them by the picture's width and height.",
    ),
    "keypoints_unlike": stop(
        "keypoints that do not fit their category",
        "read as x, y, visibility in the file's order",
        "If each is x, y and a visibility, and they begin with the first name, add "
        "`keypoints: xyv` to the source.",
        "If each is x and y alone, add `keypoints: xy`.",
        _NO_KEYPOINTS,
    ),
    "points_ungrouped": stop(
        "sets whose points look like keypoints but have no group_id",
        "each point is an instance",
        "If they are keypoints of the shape around them, add `keypoints: inside` to the source.",
        "If every point is an instance, add `keypoints: none`.",
    ),
    "instance_ignored": stop(
        "instances marked ignore",
        "kept as ordinary ones",
        "To mark them as crowds, which losses and metrics pass over, add `ignored: crowd` to the "
        "source.",
        "To leave them out, add `ignored: drop`.",
        "If they are ordinary instances, add `ignored: keep`.",
    ),
    "labels_missing": stop(
        "sets in which most pictures have no label file",
        "kept as background",
        "If the labels lie elsewhere, add `annotations: FOLDER` to the source.",
        "If those pictures show no object, add `unlabelled: background`.",
        "If they have not been labelled, add `unlabelled: drop`.",
    ),
    "masks_unread": stop(
        "YOLO sets whose labels are the class masks in masks_dir",
        "the pictures were kept as background",
        "Read them with `source: {type: pairs, members: $members}` and `fields: {mask: $mask}`.",
    ),
    "picture_unlabelled": warning("pictures with no label file", "left out"),
    "picture_absent": warning("pictures that a list names and that are not there", "left out"),
    "picture_disputed": stop(
        "label files that name another picture than their namesake",
        "the namesake was taken",
        "If pictures and label files were renamed together, add `picture: namesake` to the source.",
        "If the name inside each file is right, add `picture: named`.",
    ),
    "label_shared": stop(
        "pictures that share a label file",
        "each has its instances",
        "Give each picture its own name and label file, or list those that were labelled in a "
        "text file and set `images: LIST.txt`.",
    ),
    "label_unread": stop(
        "parts of label files that cannot be read",
        "left out, but for LabelMe points, which are instances",
        "Correct or remove that part of the file.",
        "If only the boxes of VOC files are wanted, add `masks: none` to the source.",
        "If every LabelMe point is an instance, add `keypoints: none`.",
    ),
    "label_excluded": note("shapes and pictures that are marked to be left out", "left out"),
    "row_repeated": warning("label rows that repeat an earlier one", "left out"),
    "row_scored": warning(
        "label rows that end in a confidence, as predictions do", "each is an instance"
    ),
    "rows_unlike_scores": stop(
        "sets whose rows have a fifth number that does not look like a confidence",
        "the last number was left out",
        "If it is an angle, write each box as its corners: `class x1 y1 x2 y2 x3 y3 x4 y4`.",
        "If a confidence follows the class, move it to the end: `class x y width height score`.",
    ),
    "rows_like_poses": stop(
        "sets whose polygons look like boxes with keypoints",
        "read as polygons",
        "If they are keypoints, add `kpt_shape: $shape` to the source.",
        "If they are polygons, add `keypoints: none`.",
    ),
    "rows_like_tracks": stop(
        "sets whose triangles all look like boxes with a confidence and a track's id",
        "read as triangles",
        "If a tracker wrote them, add `track_ids: drop` to the source.",
        "If they are triangles, add `track_ids: none`.",
    ),
    "shape_widened": note("points and lines", "drawn 10 pixels wide, as labelme does"),
    "crowd_only": stop(
        "files whose instances are all crowds",
        "none is left",
        "Some tools mark every mask as a crowd. To keep them, set `crowd: keep` in the source.",
    ),
    "image_repeated": stop(
        "pictures that are listed again with other annotations",
        "each listing is a sample",
        "To give the picture all of them, add `repeated: merge` to the source.",
        "If each listing is meant as a sample, add `repeated: keep`.",
    ),
    "category_undeclared": warning("categories that are used but not listed", "named by their id"),
    "class_name_repeated": note("names that several classes share", "each keeps its label"),
    "box_reversed": note("boxes that begin at the far corner", "their corners were put in order"),
    "box_derived": warning("annotations with no usable box", "boxed by their mask or keypoints"),
    "box_clipped": warning("boxes that reach outside their image", "clipped"),
    "instance_dropped": warning(
        "instances whose box has no area", "left out of every instance field"
    ),
    "instance_cropped": note("instances outside the resize's crop", "left out"),
    "ring_dropped": warning("polygon rings of under three points", "left out; the rest stays"),
    "mask_invalid": stop(
        "unusable polygons or RLE",
        "left out of the mask; the box stays",
        "Correct that mask in the annotation file, or raise the limit that is named.",
        _NO_MASKS,
    ),
    "mask_missing": stop(
        "instances with no mask among others that have one",
        "the mask is empty",
        _NO_MASKS,
        "If such an instance fills its box, add `masks: from_boxes`.",
    ),
    "runs_unordered": stop(
        "tables whose runs are not in order",
        "each start is read as a pixel's number",
        "If each start counts from the end of the run before, add `rle_starts: relative` to the "
        "source.",
        "If each is a pixel's number, add `rle_starts: from_1`.",
    ),
    "runs_crosswise": stop(
        "tables whose run lengths fall into streaks, and make shapes in the other order",
        "the masks are those streaks",
        "Set `rle_order: $order` in the source.",
    ),
    "runs_mirrored": stop(
        "tables whose masks fit their pictures better if the runs go along the rows",
        "read down the columns",
        "If they go along the rows, add `rle_order: rows` to the source.",
        "If they go down the columns, add `rle_order: columns`.",
    ),
    "runs_resized": stop(
        "tables whose run lengths make shapes only in pictures of another size",
        "the masks are streaks",
        "If the pictures were resized, use the originals. Or add the original sizes as the "
        "columns width and height, and add `resized: stretched` to the source.",
    ),
    "runs_relative": note(
        "tables whose runs each start from the end of the one before", "read that way"
    ),
    "column_per_instance": note(
        "columns that differ between the rows of a picture", "packed with a value for each instance"
    ),
    "box_off_mask": warning("boxes that contradict their masks", "both were kept"),
}
