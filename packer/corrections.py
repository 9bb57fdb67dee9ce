"""Kinds of input that a released version packed wrongly, and that a build must therefore redo.

A format names its corrections in a file's `Header`, and they enter the stamp of each shard that
holds the file. Those that also depend on the recipe are in the field's plan, and so in all of its
stamps. A source names its own to its context. All other shards keep their stamps.
"""

CORRECTIONS: dict[str, str] = {
    # Formats
    "channels_dropped": "files with a second or fourth channel that is not alpha",
    "dicom_units": "DICOM files whose units come from a dose scaling, a mapping or a table",
    "fractions_rounded": "floats under an integer dtype, which were rounded with no warning",
    "mask_inverted": "TIFF masks in which 0 is shown as white",
    "mask_stretched": "masks of 2 or 4 bits, whose numbers were scaled to 0..255",
    "nodata_kept": "TIFF files with no-data pixels, to which padding was not applied",
    "padding_not_ct": "DICOM files other than CT, whose padding became -1024",
    "png_short": "PNG files that hold fewer rows than they declare",
    "polarity_mixed": "X-rays in which low is bright, beside those in which it is dark",
    "scale_applied": "TIFF and MetaImage files whose scale and offset were not applied",
    "byte_order": "MetaImage files that give their byte order after a colon",
    "tiff_colours": "TIFF files in YCbCr or Lab, or with unusual alpha or gray values",
    "tiff_pages": "TIFF files with thumbnails, unlike pages, or channels in colour",
    "uint64": "uint64 files, whose largest values became negative",
    "mask_values": "masks whose values or padding were not the classes that the files mean",
    "dense_values": "flow and disparity files whose values were not in pixels",
    # Sources
    "instances": "annotations whose meaning the format's owner defines otherwise",
    "other_folder": "a missing file for which one of its name in another folder was taken",
    "numbers_ranked": "labels that are numbers, which were ranked as text",
    "coco_dialect": "COCO boxes with a rotation or a fifth number, or keypoints in twos",
    "pairs_turned": "partners of a photo that were drawn without its EXIF orientation",
    "scans_aligned": "scans whose partners are stored in another orientation",
}
