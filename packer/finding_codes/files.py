"""Findings about files and tables."""

from packer.finding_codes.levels import note, stop, warning

CODES = {
    "file_skipped": warning("files that cannot be read or matched", "their samples were left out"),
    "file_ignored": note("files that are not pictures", "left out"),
    "file_unread": warning(
        "archives, videos, and pictures in a format that is not read",
        "left out; root may name a zip, and type: videos reads videos",
    ),
    "not_a_video": note("files that are not videos", "left out"),
    "video_hdr": stop(
        "HDR videos, whose values are not those of ordinary pictures",
        "they look flat and pale",
        "To get ordinary colours, convert them with ffmpeg's zscale and tonemap filters.",
        "To train on the HDR values, add `accept: [video_hdr]` and `dtype: uint16`.",
    ),
    "video_narrowed": note(
        "colour videos of more than 8 bits", "stored in 8; dtype: uint16 keeps them all"
    ),
    "video_interlaced": warning(
        "interlaced videos", "a frame holds both fields; ffmpeg's yadif filter removes the combing"
    ),
    "video_streams": note("files with several video streams", "the main one was read"),
    "file_unlisted": warning("pictures that the label table does not list", "left out"),
    "file_repeated": warning("files that are listed more than once", "each is one sample"),
    "column_unread": warning(
        "columns whose values cannot be packed", "left out; list the others as columns"
    ),
    "column_gaps": warning("columns of numbers with empty cells", "those are NaN"),
    "picture_unused": note(
        "pictures beside those that the table names",
        "left out; with boxes or rle, unlabelled: background keeps them",
    ),
    "column_renamed": note("columns whose names are taken", "packed under another name"),
    "outside_classes": stop(
        "pictures in no class folder",
        'given the class "."',
        'To leave them out, add `pattern: "*/**"` to the source.',
        "If the folders are no classes, add `labels: none`.",
    ),
    "cache_ignored": note("npy copies of photos, as Ultralytics caches them", "left out"),
    "coordinates_unmoved": stop(
        "columns of coordinates, which the resize would not move",
        "they stay in the pixels of the source",
        "To keep them true to the pictures, remove `resize`.",
        "To leave them out, add `columns: $others` to the source.",
        "If they are boxes, name them as `boxes` in the source, and they will move.",
    ),
}
