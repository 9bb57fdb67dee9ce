"""What a source reads otherwise than a released version did. It names these to its context."""

CORRECTIONS: dict[str, str] = {
    "instances": "annotations whose meaning the format's owner defines otherwise",
    "other_folder": "a missing file for which one of its name in another folder was taken",
    "numbers_ranked": "labels that are numbers, which were ranked as text",
    "coco_dialect": "COCO boxes with a rotation or a fifth number, or keypoints in twos",
    "pairs_turned": "partners of a photo that were drawn without its EXIF orientation",
    "scans_aligned": "scans whose partners are stored in another orientation",
}
